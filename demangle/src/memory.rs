//! Where a demangler works: on the heap, or in arrays of a fixed size.

use core::fmt::{Debug, Write};
use core::ops::DerefMut;

/// The kinds of its lists and of its output. `N` is the most items that a list of a fixed size must hold.
pub trait Memory {
    type List<T: Copy + Debug, const N: usize>: Stack<T>;
    type Text: Text;
}

/// Adding gives `None` if there is no room.
pub trait Stack<T>: DerefMut<Target = [T]> + Default + Debug {
    fn add(&mut self, item: T) -> Option<()>;
    fn add_all(&mut self, items: impl ExactSizeIterator<Item = T>) -> Option<()>;
    fn cut(&mut self, length: usize);
}

pub trait Text: Write {
    fn bytes(&self) -> &[u8];
    fn add_own(&mut self, part: core::ops::Range<usize>) -> Option<()>;
    fn cut(&mut self, length: usize);

    #[inline]
    fn len(&self) -> usize {
        self.bytes().len()
    }
}

#[cfg(feature = "alloc")]
pub use heap::Heap;

#[cfg(feature = "alloc")]
mod heap {
    use super::{Debug, Memory, Stack, Text};
    use alloc::string::String;
    use alloc::vec::Vec;

    #[derive(Debug, Default)]
    pub struct Heap;

    impl Memory for Heap {
        type List<T: Copy + Debug, const N: usize> = Vec<T>;
        type Text = String;
    }

    impl<T: Debug> Stack<T> for Vec<T> {
        #[inline]
        fn add(&mut self, item: T) -> Option<()> {
            self.push(item);
            Some(())
        }

        #[inline]
        fn add_all(&mut self, items: impl ExactSizeIterator<Item = T>) -> Option<()> {
            self.extend(items);
            Some(())
        }

        #[inline]
        fn cut(&mut self, length: usize) {
            self.truncate(length);
        }
    }

    impl Text for String {
        #[inline]
        fn bytes(&self) -> &[u8] {
            self.as_bytes()
        }

        #[inline]
        fn add_own(&mut self, part: core::ops::Range<usize>) -> Option<()> {
            self.extend_from_within(part);
            Some(())
        }

        #[inline]
        fn cut(&mut self, length: usize) {
            self.truncate(length);
        }
    }
}

#[cfg(feature = "fixed")]
pub use fixed::{Fixed, FixedText};

#[cfg(feature = "fixed")]
mod fixed {
    use super::{Debug, Memory, Stack, Text, Write};
    use arrayvec::ArrayVec;

    #[derive(Debug, Default)]
    pub struct Fixed;

    #[derive(Debug, Default)]
    pub struct FixedText(ArrayVec<u8, { crate::limits::FIXED_LENGTH }>);

    impl Memory for Fixed {
        type List<T: Copy + Debug, const N: usize> = ArrayVec<T, N>;
        type Text = FixedText;
    }

    impl<T: Debug, const N: usize> Stack<T> for ArrayVec<T, N> {
        fn add(&mut self, item: T) -> Option<()> {
            self.try_push(item).ok()
        }

        fn add_all(&mut self, mut items: impl ExactSizeIterator<Item = T>) -> Option<()> {
            items.try_for_each(|item| self.add(item))
        }

        fn cut(&mut self, length: usize) {
            self.truncate(length);
        }
    }

    impl Write for FixedText {
        fn write_str(&mut self, text: &str) -> core::fmt::Result {
            self.0.try_extend_from_slice(text.as_bytes()).or(Err(core::fmt::Error))
        }
    }

    impl Text for FixedText {
        fn bytes(&self) -> &[u8] {
            &self.0
        }

        fn add_own(&mut self, mut part: core::ops::Range<usize>) -> Option<()> {
            part.try_for_each(|at| self.0.add(*self.0.get(at)?))
        }

        fn cut(&mut self, length: usize) {
            self.0.truncate(length);
        }
    }
}
