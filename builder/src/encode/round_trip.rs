//! Any model, once encoded, reads back as it was.

use super::encoder::Encoder;
use crate::model::symbol_set::{Candidate, Ranking, SymbolSet};
use crate::model::{Binding, Code, Location, NO_SCOPE, Object, Row};
use proptest::prelude::*;
use proptest::sample::Index as Pick;
use symidx_reader::Index;

type Place = (u8, u32, u16);

fn place() -> impl Strategy<Value = Place> {
    (0..4u8, prop_oneof![8 => 0..60u32, 1 => any::<u32>()], prop_oneof![0..9u16, any::<u16>()])
}

/// Names that share beginnings and ends, some in the middle of a character.
fn name() -> impl Strategy<Value = String> {
    "(__ksymtab_|a_long_common_beginning_[éè]|)[ab]{1,4}(_and_an_ending|)"
}

fn code() -> impl Strategy<Value = Code> {
    let functions = prop::collection::vec((name(), 0..40u32), 1..20);
    let scopes = prop::collection::vec((any::<Pick>(), any::<Option<Pick>>(), place()), 1..40);
    let gap = prop_oneof![20 => Just(0u64), 4 => 1..700u64, 1 => Just(1 << 33)];
    let rows = prop::collection::vec(
        (gap, prop_oneof![9 => 1..9u64, 1 => 1..1500u64], any::<Pick>(), place()),
        0..200,
    );
    (functions, scopes, rows, prop_oneof![Just(0), Just(u64::MAX - (1 << 42))]).prop_map(
        |(functions, scopes, rows, mut address)| {
            let mut code = Code::default();
            functions.iter().for_each(|(name, line)| _ = code.add_function(name.as_bytes(), *line));
            let files = ["", "/a/long/folder/one.c", "/a/long/folder/two.c", "x.h"]
                .map(|path| code.names.intern(path.as_bytes()));
            let location =
                |(file, line, column): Place| Location { file: files[file as usize], line, column };
            for (position, (function, parent, call)) in scopes.into_iter().enumerate() {
                let parent =
                    parent.filter(|_| position > 0).map_or(NO_SCOPE, |parent| parent.index(position) as u32);
                code.add_scope(function.index(functions.len()) as u32, parent, location(call));
            }
            for (gap, size, scope, place) in rows {
                address += gap + size;
                let scope = scope.index(code.scopes.len()) as u32;
                code.add_row(Row { start: address - size, end: address, scope, location: location(place) });
            }
            code
        },
    )
}

type Chain = Vec<(Vec<u8>, Vec<u8>, u32, u32, u32)>;

fn expected_chain(code: &Code, address: u64) -> Chain {
    let row = code.rows.iter().find(|row| (row.start..row.end).contains(&address));
    let callers = std::iter::successors(
        row.map(|row| (code.scopes[row.scope as usize], row.location)),
        |(scope, _)| Some((*code.scopes.get(scope.parent as usize)?, scope.call)),
    );
    let frames = callers.map(|(scope, at)| {
        let function = code.functions[scope.function as usize];
        (
            code.names.get(function.name).to_vec(),
            code.names.get(at.file).to_vec(),
            at.line,
            at.column.into(),
            function.start_line,
        )
    });
    frames.collect()
}

fn encode(objects: &[Object]) -> Vec<u8> {
    let mut encoder = Encoder::default();
    objects.iter().for_each(|object| encoder.add(object).unwrap());
    encoder.finish().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn frames_read_back(codes in prop::collection::vec(code(), 1..3)) {
        let objects: Vec<_> = codes.into_iter().map(|code| Object { code, ..Object::default() }).collect();
        let bytes = encode(&objects);
        let index = Index::parse(&bytes).unwrap();
        for (Object { code, .. }, object) in objects.iter().zip(index.objects()) {
            for address in code.rows.iter().flat_map(|row| [row.start.wrapping_sub(1), row.start, row.end - 1, row.end]) {
                let text = |text: Option<symidx_reader::Text>| text.map(|text| text.to_string().into_bytes()).unwrap_or_default();
                let frames = object.frames(address).map(Result::unwrap).map(|frame| {
                    (text(frame.function), text(frame.file), frame.line.unwrap_or(0), frame.column.unwrap_or(0), frame.start_line.unwrap_or(0))
                });
                prop_assert_eq!(frames.collect::<Chain>(), expected_chain(code, address));
            }
            let covered: u64 = object.rows().map(|row| row.unwrap().range).map(|range| range.end - range.start).sum();
            prop_assert_eq!(covered, code.rows.iter().map(|row| row.end - row.start).sum::<u64>());
        }
    }

    #[test]
    fn symbols_read_back(lists in prop::collection::vec(prop::collection::vec((name(), 1..150u64, 0..40u64, any::<bool>()), 0..90), 1..3)) {
        let objects = lists.iter().map(|list| {
            let mut set = SymbolSet::default();
            for (name, slot, size, is_padded) in list {
                set.add(name.as_bytes(), Candidate { limit: 700, binding: Binding::Global, ..Candidate::function(slot * 4, *size) });
                if *is_padded {
                    set.add(format!("__pfx_{name}").as_bytes(), Candidate::function(slot * 4 - 4, 4));
                }
            }
            Object { symbols: set.finish(Ranking::Program), ..Object::default() }
        });
        let objects: Vec<_> = objects.collect();
        let bytes = encode(&objects);
        let index = Index::parse(&bytes).unwrap();
        for (Object { symbols, .. }, object) in objects.iter().zip(index.objects()) {
            for address in 0..720 {
                let expected = symbols.list.iter().rfind(|symbol| symbol.range().contains(&address));
                let found = object.symbol(address).unwrap().map(|symbol| (symbol.name.bytes().collect(), symbol.start));
                prop_assert_eq!(found, expected.map(|symbol| (symbols.names.get(symbol.name).to_vec(), symbol.address)));
                let next = symbols.list.iter().map(|symbol| symbol.address).find(|&start| start > address);
                prop_assert_eq!(object.next_symbol_start(address).unwrap(), next);
            }
            for symbol in &symbols.list {
                let mut found: Vec<_> = object.symbols_named(symbols.names.get(symbol.name)).map(|found| found.unwrap().start).collect();
                found.sort_unstable();
                let same_name = symbols.list.iter().filter(|other| symbols.names.get(other.name) == symbols.names.get(symbol.name));
                prop_assert_eq!(found, same_name.map(|other| other.address).collect::<Vec<_>>());
            }
        }
    }
}
