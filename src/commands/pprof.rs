#[derive(clap::Args)]
pub struct Pprof {}

impl Pprof {
    pub fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("not implemented")
    }
}
