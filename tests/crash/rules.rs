//! The handler's reader of `.eh_frame`, beside the builder's, which is gimli.

use object::{Object, ObjectSection};
use symidx_builder::{Input, Options};
use symidx_crash::UnwindInfo;
use symidx_reader::Index;
use symidx_reader::unwind::Architecture;
use symidx_test_support::Sandbox;

#[test]
fn every_rule_of_real_files_is_the_builders() {
    let files = Sandbox::default().sh("command -v symidx; ldd $(command -v symidx) | grep -o '/[^ ]*'");
    for path in files.lines() {
        let input = Input::open(path).unwrap();
        let mut options = Options::default();
        options.unwind = true;
        let built = symidx_builder::build_walker_data(&input, &options).unwrap();
        let index = Index::parse(&built.bytes).unwrap();
        let file = object::File::parse(input.bytes()).unwrap();
        let [table, section] = [".eh_frame_hdr", ".eh_frame"].map(|name| file.section_by_name(name).unwrap());
        let info = UnwindInfo {
            architecture: Architecture::of_machine(index.main_object().machine()).unwrap(),
            address: table.address() - table.file_range().unwrap().0,
            bytes: input.bytes(),
        };
        let rows = Vec::from_iter(
            index.main_object().unwind_rows().map(Result::unwrap).filter(|row| !row.rule.is_derived),
        );
        assert!(rows.len() > 100, "{path}");
        for (position, row) in rows.iter().enumerate() {
            for address in [row.start, row.end - 1] {
                assert_eq!(
                    info.rule_by_table(table.address(), address),
                    Some(row.rule),
                    "{path} {address:#x}"
                );
            }
            if position % (rows.len() / 20) == 0 {
                assert_eq!(info.rule_by_search(section.address(), row.start), Some(row.rule));
            }
        }
        assert_eq!(info.rule_by_table(table.address(), table.address()), None);
    }
}
