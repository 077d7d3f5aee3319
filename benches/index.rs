//! Benchmarks of one index. The input is `SYMIDX_BENCH_ELF`, or else the `symidx` command itself.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use std::hint::black_box;
use symidx_builder::{Input, Options};
use symidx_reader::{Error, Frame, Index};

const BATCH: usize = 64;

fn read(frame: Result<Frame<'_>, Error>, text: &mut Vec<u8>) {
    let frame = frame.unwrap();
    text.clear();
    [frame.function, frame.file].iter().flatten().for_each(|part| part.append_to(text));
    black_box((text, frame.line));
}

fn benchmarks(criterion: &mut Criterion) {
    let path = std::env::var("SYMIDX_BENCH_ELF").unwrap_or_else(|_| env!("CARGO_BIN_EXE_symidx").into());
    let build = || symidx_builder::build(&Input::open(&path).unwrap(), &Options::default()).unwrap().bytes;
    let bytes = build();
    let index = Index::parse(&bytes).unwrap();
    let functions: Vec<_> =
        index.main_object().symbols().map(Result::unwrap).filter(|symbol| symbol.is_code).collect();
    let scattered = (1..=1u64 << 16).map(|number| number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16);
    let chosen: Vec<_> =
        scattered.map(|random| (functions[random as usize % functions.len()], random >> 24)).collect();
    let addresses: Vec<_> =
        chosen.iter().map(|(symbol, random)| symbol.start + random % symbol.extent).collect();
    let names: Vec<_> = chosen.iter().map(|(symbol, _)| symbol.name.to_string()).collect();
    let mut text = Vec::new();

    criterion.bench_function("open", |bencher| bencher.iter(|| Index::parse(black_box(&bytes)).unwrap()));

    let mut group = criterion.benchmark_group("lookup");
    for (name, addresses) in [("random", &addresses[..]), ("hot", &addresses[..BATCH])] {
        let mut next = addresses.iter().cycle();
        group.bench_function(name, |bencher| {
            bencher.iter(|| index.frames(*next.next().unwrap()).for_each(|frame| read(frame, &mut text)))
        });
    }
    let mut next = addresses.iter().cycle();
    group.bench_function("symbol", |bencher| bencher.iter(|| index.symbol(*next.next().unwrap()).unwrap()));
    let mut next = names.iter().cycle();
    group.bench_function("by name", |bencher| {
        bencher.iter(|| index.symbols_named(next.next().unwrap().as_bytes()).count())
    });
    let mut next = addresses.chunks(BATCH).cycle();
    group.throughput(Throughput::Elements(BATCH as u64));
    group.bench_function("batch", |bencher| {
        bencher.iter(|| index.frames_batch(next.next().unwrap(), |_, frame| read(frame, &mut text)))
    });
    group.finish();

    criterion.benchmark_group("build").sample_size(10).bench_function("whole", |bencher| bencher.iter(build));
}

criterion_group!(benches, benchmarks);
criterion_main!(benches);
