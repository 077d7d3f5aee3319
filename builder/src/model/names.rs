//! Byte strings, each stored once and known by a number.

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use std::hash::BuildHasher;
use std::ops::Range;
use symidx_base::memory::{large_vector, prefer_huge_pages, reserve_sparingly};

/// A string in some [`Names`]. The default is the empty string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(u32);

impl Name {
    pub const EMPTY: Self = Self(0);

    /// The name with this [`index`](Self::index).
    pub fn at(index: u32) -> Self {
        Self(index)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Numbers strings in the order they are added, equal ones too.
#[derive(Debug)]
pub struct NameList {
    bytes: Vec<u8>,
    /// Where each string starts, then where the last ends.
    bounds: Vec<usize>,
}

impl Default for NameList {
    fn default() -> Self {
        Self { bytes: Vec::new(), bounds: vec![0, 0] }
    }
}

impl NameList {
    pub fn reserve(&mut self, count: usize, size: usize) {
        self.bytes.reserve(size);
        self.bounds.reserve(count);
        prefer_huge_pages(&mut self.bytes);
    }

    #[inline]
    pub fn push(&mut self, text: &[u8]) -> Name {
        reserve_sparingly(&mut self.bytes, text.len());
        self.bytes.extend_from_slice(text);
        self.bounds.push(self.bytes.len());
        Name(self.len() as u32 - 1)
    }

    pub fn get(&self, name: Name) -> &[u8] {
        &self.bytes[self.range(name)]
    }

    /// All of them, one after another.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Where a name is among [`bytes`](Self::bytes).
    pub fn range(&self, name: Name) -> Range<usize> {
        self.bounds[name.index()]..self.bounds[name.index() + 1]
    }

    /// How many strings there are, the empty one included.
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn iter(&self) -> impl Iterator<Item = (Name, &[u8])> {
        (0..self.len() as u32).map(|number| (Name(number), self.get(Name(number))))
    }
}

/// Numbers distinct strings in the order they first appear.
#[derive(Debug, Default, derive_more::Deref)]
pub struct Names {
    #[deref]
    list: NameList,
    /// Each name with its hash, so that growing reads no strings.
    table: HashTable<(u32, Name)>,
}

fn hash(text: &[u8]) -> u32 {
    FixedState::default().hash_one(text) as u32
}

/// The table uses both ends of a hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Names {
    /// Makes room for `count` more names of `size` bytes in all, since growing again and again is slow.
    pub fn reserve(&mut self, count: usize, size: usize) {
        self.table.reserve(count, |&(hash, _)| widen(hash));
        self.list.reserve(count, size);
    }

    pub fn intern(&mut self, text: &[u8]) -> Name {
        self.intern_hashed(text, hash(text))
    }

    /// Takes in all of `other`'s names, in no set order, and returns the number that each has here.
    pub fn absorb(&mut self, other: &Self) -> Box<[Name]> {
        let mut renamed = vec![Name::EMPTY; other.len()];
        for &(hash, name) in &other.table {
            renamed[name.index()] = self.intern_hashed(other.get(name), hash);
        }
        renamed.into()
    }

    /// Those that are `chosen`, numbered from 1 in that order. None may be empty, or chosen twice.
    pub fn select(mut self, chosen: &[Name]) -> Self {
        let size = chosen.iter().map(|&name| self.get(name).len()).sum();
        let (mut bytes, mut bounds, mut renamed) =
            (large_vector(size), vec![0, 0], vec![Name::EMPTY; self.len()]);
        for (&name, number) in chosen.iter().zip(1..) {
            bytes.extend_from_slice(self.get(name));
            bounds.push(bytes.len());
            renamed[name.index()] = Name(number);
        }
        self.table.retain(|(_, name)| {
            *name = renamed[name.index()];
            *name != Name::EMPTY
        });
        Self { list: NameList { bytes, bounds }, table: self.table }
    }

    fn intern_hashed(&mut self, text: &[u8], hash: u32) -> Name {
        self.find_hashed(text, hash).unwrap_or_else(|| {
            let name = self.list.push(text);
            self.table.insert_unique(widen(hash), (hash, name), |&(hash, _)| widen(hash));
            name
        })
    }

    pub fn find(&self, text: &[u8]) -> Option<Name> {
        self.find_hashed(text, hash(text))
    }

    fn find_hashed(&self, text: &[u8], hash: u32) -> Option<Name> {
        if text.is_empty() {
            return Some(Name::EMPTY);
        }
        let found = self.table.find(widen(hash), |&(other, name)| other == hash && self.get(name) == text);
        found.map(|&(_, name)| name)
    }
}

/// Carries names from one [`Names`] into another, each at its first use.
pub struct Renamer<'a> {
    source: &'a NameList,
    renamed: Vec<Name>,
}

impl<'a> Renamer<'a> {
    pub fn new(source: &'a NameList) -> Self {
        Self { source, renamed: vec![Name::EMPTY; source.len()] }
    }

    #[inline]
    pub fn rename(&mut self, name: Name, target: &mut Names) -> Name {
        let renamed = &mut self.renamed[name.index()];
        if *renamed == Name::EMPTY {
            *renamed = target.intern(self.source.get(name));
        }
        *renamed
    }
}
