//! The sections that any unit may refer to, such as the strings.

use super::flaws::Flaws;
use super::sections::DwarfSections;
use super::stream::STREAMED;
use crate::locate::DebugFiles;

pub struct SharedSections<'a> {
    pub(super) own: DwarfSections<'a>,
    pub(super) supplement: Option<DwarfSections<'a>>,
    pub(super) flaws: Flaws,
}

impl<'a> SharedSections<'a> {
    pub fn load(files: &DebugFiles<'a>) -> Self {
        let ((own, damage), supplement) = rayon::join(
            || DwarfSections::load_where(files.debug(), |id| !STREAMED.contains(&id)),
            || files.supplement.file().map(DwarfSections::load).transpose(),
        );
        let mut flaws = Flaws { damage: Vec::from_iter(damage), ..Flaws::default() };
        let supplement = supplement.map_err(|error| flaws.damage.push(error)).ok().flatten();
        Self { own, supplement, flaws }
    }
}
