//! The reader's promises: no allocation, no panic, and batches that equal single lookups.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::sync::LazyLock;
use symidx_builder::{Input, Options};
use symidx_reader::{Index, MappedIndex, Object};
use symidx_test_support::Sandbox;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[allow(unsafe_code)]
// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's guarantees are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn build(sandbox: &Sandbox) -> Vec<u8> {
    symidx_builder::build(&Input::open(sandbox.path("a")).unwrap(), &Options::default()).unwrap().bytes
}

/// Of a Rust program, whose standard library inlines deeply.
static LARGE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let sandbox = Sandbox::default();
    sandbox
        .write(
            "a.rs",
            "fn main() { let mut v: Vec<_> = std::env::args().collect(); v.sort(); println!(\"{v:?}\") }",
        )
        .sh("rustc -g -O a.rs");
    build(&sandbox)
});

fn addresses(object: Object<'_>, step: usize) -> Vec<u64> {
    object
        .segments()
        .flat_map(|segment| (segment.address..segment.address + segment.memory_size + 64).step_by(step))
        .collect()
}

/// Makes every kind of lookup, and returns how many answers each gave.
fn exercise(bytes: &[u8], addresses: &[u64]) -> [usize; 8] {
    let Ok(index) = Index::parse(bytes) else { return [0; 8] };
    let object = index.main_object();
    let _ =
        black_box((object.name(), object.build_id(), object.sections().count(), object.symbols().count()));
    let mut batched = 0;
    index.frames_batch(addresses, |_, frame| batched += usize::from(frame.is_ok()));
    [
        addresses.iter().flat_map(|&address| index.frames(address)).flatten().count(),
        batched,
        addresses.iter().filter(|&&address| matches!(index.symbol(address), Ok(Some(_)))).count(),
        addresses
            .iter()
            .flat_map(|&address| {
                object.symbols_at(address).flatten().map(move |_| object.next_symbol_start(address))
            })
            .count(),
        addresses.iter().filter_map(|&offset| index.address_of_file_offset(offset)).count(),
        [&b"main"[..], b"__pfx_main"].iter().flat_map(|name| object.symbols_named(name)).flatten().count(),
        object.inlined_sites(|name| name.len() % 2 == 0).flatten().count(),
        [&b"a.rs"[..], b"a.c"].iter().flat_map(|file| object.line_ranges(file, 1)).flatten().count(),
    ]
}

#[test]
fn no_lookup_allocates() {
    let addresses = addresses(Index::parse(&LARGE).unwrap().main_object(), 16);
    let before = ALLOCATIONS.get();
    let answers = exercise(&LARGE, &addresses);
    assert_eq!(ALLOCATIONS.get(), before);
    assert!(answers.iter().all(|&count| count > 0), "{answers:?}");
    black_box(Box::new(0));
    assert_eq!(ALLOCATIONS.get(), before + 1, "the counter counts");
}

#[test]
fn a_batch_equals_its_single_lookups_on_any_thread() {
    let mapped = MappedIndex::from_bytes(&LARGE).unwrap();
    let index = mapped.index();
    let mut addresses = addresses(index.main_object(), 7);
    addresses.sort_by_key(|address| address.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let single = || {
        addresses
            .iter()
            .enumerate()
            .flat_map(|(position, &address)| index.frames(address).map(move |frame| (position, frame)))
            .collect::<Vec<_>>()
    };
    let mut batched = Vec::new();
    let single = std::thread::scope(|scope| {
        let other = scope.spawn(single);
        index.frames_batch(&addresses, |position, frame| batched.push((position, frame)));
        other.join().unwrap()
    });
    assert!(single.len() > addresses.len() && single == batched);
}

#[test]
fn no_change_to_an_index_causes_a_panic() {
    let sandbox = Sandbox::default();
    let source = "volatile int s; static inline void in(int x) { s = x; }\nvoid __pfx_main(void) { in(1); }\nint main(int n) {\n in(n); in(s); }";
    sandbox.write("a.c", source).sh("cc -O2 -g -w -nostdlib -static -Wl,-emain a.c -o a");
    let good = build(&sandbox);
    let start = sandbox.nm("a", "main");
    let addresses: Vec<_> = (start - 32..start + 32).step_by(5).chain([0, u64::MAX]).collect();
    let expected = exercise(&good, &addresses);
    assert!(expected[0] > 0 && expected[0] == expected[1]);

    let mut noticed = 0;
    for position in 0..good.len() {
        assert_eq!(exercise(&good[..position], &addresses), [0; 8]);
        for (value, run) in [
            (0xff, 1),
            (0xff, 8),
            (0, 1),
            (good[position] ^ 1, 1),
            (good[position] ^ 0x80, 1),
            (good[position] ^ 0x24, 1),
        ] {
            let mut bytes = good.clone();
            bytes[position..].iter_mut().take(run).for_each(|byte| *byte = value);
            let answers = exercise(&bytes, &addresses);
            assert_eq!(answers[0], answers[1], "batches differ after a change at {position}");
            noticed += usize::from(answers != expected);
        }
    }
    assert!(noticed > good.len() / 2);
}
