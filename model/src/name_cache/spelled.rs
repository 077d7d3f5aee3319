//! Texts that stay, though their table may be evicted meanwhile.

#![allow(unsafe_code)]

use super::table::{KeptName, Table};
use arc_swap::Guard;
use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroU64;
use std::ops::Deref;
use std::sync::Arc;

/// A module's table of names, for [`Module::spell_into`](crate::Module::spell_into). It keeps those texts in memory
/// after their module is gone, and not its index.
#[derive(Clone, Debug)]
pub struct HeldNames(pub(super) Arc<Table>);

/// What [`Module::spell`](crate::Module::spell) gives. It dereferences to a `str`.
pub struct Spelled<'a>(Kept, PhantomData<&'a str>);

enum Kept {
    /// The name lasts only as long as the guard.
    Cached(KeptName<'static>, Guard<Arc<Table>>),
    Owned(String),
}

impl Spelled<'_> {
    /// `find` gives one of the table's texts, or else a copy.
    #[inline(always)]
    pub(super) fn of(
        table: Guard<Arc<Table>>,
        find: impl FnOnce(&Table) -> Result<KeptName<'_>, String>,
    ) -> Self {
        // SAFETY: the table does not move with its guard, and nothing that borrows from it outlives the result.
        match find(unsafe { &*Arc::as_ptr(&table) }) {
            Ok(name) => Self(Kept::Cached(name, table), PhantomData),
            Err(text) => Self::owned(text),
        }
    }

    pub(crate) fn owned(text: String) -> Self {
        Self(Kept::Owned(text), PhantomData)
    }

    /// If the module remembers this text, a number that no other text has in this process.
    ///
    /// A table of strings can use it as its key, and never hash the text. Equal texts may have different numbers.
    #[inline]
    pub fn id(&self) -> Option<NonZeroU64> {
        if let Kept::Cached(name, _) = self.0 { Some(name.id) } else { None }
    }
}

impl Clone for Spelled<'_> {
    fn clone(&self) -> Self {
        match &self.0 {
            Kept::Cached(name, table) => Self(Kept::Cached(*name, Arc::clone(table).into()), PhantomData),
            Kept::Owned(text) => Self::owned(text.clone()),
        }
    }
}

impl Deref for Spelled<'_> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match &self.0 {
            Kept::Cached(name, _) => name.text,
            Kept::Owned(text) => text,
        }
    }
}

impl fmt::Display for Spelled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for Spelled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}
