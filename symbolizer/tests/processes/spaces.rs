//! Every kind of target answers the same calls.

use crate::files::set_up;
use crate::subject::*;
use symidx_symbolizer::kernel::Layout;
use symidx_symbolizer::{
    AddressKind, Error, MatchKind, OpenOptions, Query, Reason, Search, Space, Symbolizer, Target, WarningKind,
};

fn open(symbolizer: &Symbolizer, target: &str) -> Space {
    symbolizer.open(&target.parse().unwrap(), &OpenOptions::default()).unwrap()
}

#[test]
fn a_process_its_file_and_its_build_id_agree() {
    let (sandbox, symbolizer) = set_up();
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let site = subject.site("probe");
    let process = open(&symbolizer, &format!("pid:{}", subject.pid));
    let stack = process.lookup_batch(&[site.address, 0], RETURNS);
    assert_eq!(describe_all(&stack), [&site.chain("alpha"), "unmapped"]);

    let text = format!("alpha+{:#x}", stack.iter().next().unwrap().offset.unwrap());
    let mut query = Query::from(&*text);
    query.kind = AddressKind::Return;
    assert_eq!(process.lookup(query).unwrap().address, Some(site.address));
    let file = open(&symbolizer, sandbox.path("alpha").to_str().unwrap());
    let build = open(&symbolizer, &format!("build-id:{}", sandbox.build_id("alpha")));
    for space in [&process, &file, &build] {
        assert_eq!(describe(space.lookup(query).unwrap().answer), site.chain("alpha"));
        let mut search = Search::from("inner");
        search.inlined = true;
        let kinds: Vec<_> = space.find(search).map(|matched| matched.unwrap().kind).collect();
        assert!(
            kinds
                .iter()
                .any(|kind| matches!(kind, MatchKind::Inlined { function, .. } if *function == "inner"))
        );
    }
    assert_eq!(file.lookup(sandbox.nm("alpha", "alpha")).unwrap().answer.offset, Some(0));
}

#[test]
fn a_process_is_seen_as_it_was_until_it_is_refreshed() {
    let (sandbox, symbolizer) = set_up();
    library(&sandbox, "one", "");
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let mut space = open(&symbolizer, &format!("pid:{}", subject.pid));
    drop(symbolizer);
    let site = subject.site("open ./one.so");
    let ask = |space: &Space| describe_all(&space.lookup_batch(&[site.address], RETURNS)).remove(0);
    assert_eq!(ask(&space), "unmapped");
    space.refresh();
    assert_eq!(std::thread::scope(|scope| scope.spawn(|| ask(&space)).join().unwrap()), site.chain("one"));
    drop(subject);
    space.refresh();
    assert_eq!(ask(&space), "process_exited");
    assert_eq!(space.lookup("main").unwrap().miss.unwrap().reason, Reason::ProcessExited);
}

#[test]
fn warnings_and_errors_have_kinds() {
    let (sandbox, _) = set_up();
    library(&sandbox, "bare", "-g0");
    let (mut config, (sender, kinds)) = (config(&sandbox), std::sync::mpsc::channel());
    crate::subject::on_warning(&mut config, move |kind| sender.send(kind).unwrap());
    let symbolizer = Symbolizer::new(config);
    // The second time, the index comes from the store.
    for _ in 0..2 {
        open(&symbolizer, sandbox.path("bare.so").to_str().unwrap());
        assert_eq!(kinds.try_iter().collect::<Vec<_>>(), [WarningKind::NoDebugInfo.as_str()]);
    }

    let mut options = OpenOptions::default();
    assert!(matches!(symbolizer.open(&Target::File(sandbox.path("absent")), &options), Err(Error::Build(_))));
    options.layout = Some(Layout::default());
    assert!(matches!(symbolizer.open(&Target::Process(1), &options), Err(Error::Unsuitable(_))));
}
