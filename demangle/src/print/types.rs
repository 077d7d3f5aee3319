//! Types, which C++ writes inside out: `int (*name)[3]` has a part on either side of the name.
//!
//! Opening a type spells what stands on the left, and stacks up what stands on the right. Closing it spells
//! that stack.

use super::Printer;
use super::templates::Context;
use crate::memory::{Memory, Stack};
use crate::tree::{Id, Node, Qualifiers, Signature};

/// Something that stands on the right of a declarator.
#[derive(Clone, Copy, Debug)]
pub(super) enum Suffix {
    Parenthesis,
    Size(Option<Id>, Context),
    Parameters(Signature, Context),
}

/// What a type that has been opened is, as far as a pointer to it cares.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Array,
    Function,
    Other,
}

impl<M: Memory> Printer<'_, M> {
    pub(super) fn type_(&mut self, id: Id) -> Option<()> {
        let suffixes = self.scratch.suffixes.len();
        self.open_unchecked(id, Qualifiers::NONE)?;
        self.close_declarator(suffixes)
    }

    /// Opens what a function returns.
    pub(super) fn result_type(&mut self, result: Id) -> Option<()> {
        let suffixes = self.scratch.suffixes.len();
        self.open(result, Qualifiers::NONE)?;
        self.text(if self.scratch.suffixes.len() == suffixes { " " } else { "" })
    }

    #[inline]
    fn open(&mut self, id: Id, coming: Qualifiers) -> Option<Shape> {
        match self.tree[id] {
            Node::Source(_) | Node::Builtin(_) | Node::Nested(..) | Node::Template(..) => {
                self.node(id).map(|()| Shape::Other)
            }
            _ => self.deeper(|printer| printer.open_unchecked(id, coming)),
        }
    }

    /// `coming` are the qualifiers that the caller will add: `const T` of `const int` is const only once.
    fn open_unchecked(&mut self, id: Id, coming: Qualifiers) -> Option<Shape> {
        match self.tree[id] {
            Node::Parameter { level, index } => match self.resolve(id) {
                Some((argument, context)) => {
                    return self.within(context, |printer| printer.open(argument, coming));
                }
                None => self.unresolved_parameter(level, index)?,
            },
            Node::Qualified(inner, qualifiers) => {
                let shape = self.open(inner, coming.with(qualifiers))?;
                if shape == Shape::Function {
                    self.parenthesize(shape, true)?;
                }
                self.qualifiers(qualifiers.without(coming))?;
                return Some(if shape == Shape::Array { shape } else { Shape::Other });
            }
            Node::Pointer(target) => self.open_pointer(target, "*")?,
            Node::Reference { target, is_rvalue } => self.open_reference(target, is_rvalue)?,
            Node::MemberPointer { class, member } => {
                let shape = self.open(member, Qualifiers::NONE)?;
                self.parenthesize(shape, true)?;
                self.between(if shape == Shape::Other { " " } else { "" }, class, "::*")?;
            }
            Node::Modified(inner, word) => {
                let shape = self.open(inner, Qualifiers::NONE)?;
                self.parenthesize(shape, true)?;
                self.between(" ", word, "")?;
            }
            Node::Array { element, size } => {
                self.open(element, coming)?;
                self.scratch.suffixes.add(Suffix::Size(size, self.context))?;
                return Some(Shape::Array);
            }
            Node::Signature(signature) => {
                self.result_type(signature.result?)?;
                self.scratch.suffixes.add(Suffix::Parameters(signature, self.context))?;
                return Some(Shape::Function);
            }
            _ => self.node(id)?,
        }
        Some(Shape::Other)
    }

    #[inline]
    fn open_pointer(&mut self, target: Id, sign: &str) -> Option<()> {
        let shape = self.open(target, Qualifiers::NONE)?;
        self.parenthesize(shape, false)?;
        self.text(sign)
    }

    /// A reference to a reference is one reference, and to an rvalue only if both are.
    fn open_reference(&mut self, mut target: Id, mut is_rvalue: bool) -> Option<()> {
        let outside = self.context;
        loop {
            self.step()?;
            if let Some(resolved) = self.resolve(target) {
                (target, self.context) = resolved;
            } else if let Node::Reference { target: inner, is_rvalue: inner_is_rvalue } = self.tree[target] {
                target = inner;
                is_rvalue &= inner_is_rvalue;
            } else {
                break;
            }
        }
        self.open_pointer(target, if is_rvalue { "&&" } else { "&" })?;
        self.context = outside;
        Some(())
    }

    /// Opens the parenthesis that binds a pointer more tightly than an array or function.
    #[inline]
    fn parenthesize(&mut self, shape: Shape, wants_space: bool) -> Option<()> {
        let is_spaced = match (shape, self.last_byte()) {
            (Shape::Other, _) => return Some(()),
            (Shape::Array, _) => true,
            (Shape::Function, b' ') => false,
            (Shape::Function, last) => wants_space || !matches!(last, b'(' | b'*'),
        };
        self.scratch.suffixes.add(Suffix::Parenthesis)?;
        self.text(if is_spaced { " (" } else { "(" })
    }

    /// Spells the suffixes above the first `kept`.
    #[inline]
    pub(super) fn close_declarator(&mut self, kept: usize) -> Option<()> {
        if self.scratch.suffixes.len() == kept { Some(()) } else { self.suffixes(kept) }
    }

    #[inline(never)]
    fn suffixes(&mut self, kept: usize) -> Option<()> {
        let mut follows_size = false;
        while self.scratch.suffixes.len() > kept {
            let suffix = *self.scratch.suffixes.last()?;
            self.scratch.suffixes.cut(self.scratch.suffixes.len() - 1);
            match suffix {
                Suffix::Parenthesis => self.text(")")?,
                Suffix::Size(size, context) => {
                    self.text(if follows_size { "[" } else { " [" })?;
                    if let Some(size) = size {
                        self.within(context, |printer| printer.node(size))?;
                    }
                    self.text("]")?;
                }
                Suffix::Parameters(signature, context) => {
                    self.within(context, |printer| printer.parameters_and_qualifiers(signature))?;
                }
            }
            follows_size = matches!(suffix, Suffix::Size(..));
        }
        Some(())
    }

    pub(super) fn parameters_and_qualifiers(&mut self, signature: Signature) -> Option<()> {
        let Signature { parameters, qualifiers, exceptions, .. } = signature;
        self.text("(")?;
        if qualifiers.has(Qualifiers::EXPLICIT_OBJECT) {
            self.text("this ")?;
        }
        self.list(parameters)?;
        self.text(")")?;
        if qualifiers.has(Qualifiers::TRANSACTION_SAFE) {
            self.text(" transaction_safe")?;
        }
        if let Some(exceptions) = exceptions {
            self.between(" ", exceptions, "")?;
        }
        self.qualifiers(qualifiers)
    }

    fn qualifiers(&mut self, qualifiers: Qualifiers) -> Option<()> {
        const WORDS: [(Qualifiers, &str); 5] = [
            (Qualifiers::CONST, " const"),
            (Qualifiers::VOLATILE, " volatile"),
            (Qualifiers::RESTRICT, " restrict"),
            (Qualifiers::LVALUE, " &"),
            (Qualifiers::RVALUE, " &&"),
        ];
        for (qualifier, word) in WORDS {
            if qualifiers.has(qualifier) {
                self.text(word)?;
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::assert_spells;

    #[test]
    fn declarators_nest_inside_out() {
        assert_spells(
            "_Z1fPFPFivEcE f(int (*(*)(char))())
             _Z1fPA3_A4_i f(int (*) [3][4])
             _Z1fRA3_PFivE f(int (* (&) [3])())
             _Z1fPFRA3_ivE f(int (& (*)()) [3])
             _Z1fPKPFivE f(int (* const*)())
             _Z1fM3Boxi f(int Box::*)
             _Z1fM3BoxA3_i f(int (Box::*) [3])
             _Z1fPFM3BoxFivEvE f(int (Box::*(*)())())
             _Z1fIFPivEA_cEvv void f<int* (), char []>()
             _Z1fIiEPFivEc int (*f<int>(char))()
             _Z1fIiERA3_iv int (&f<int>()) [3]",
        );
    }

    #[test]
    fn functions_keep_their_qualifiers() {
        assert_spells(
            "_Z1fM3BoxKDoFvvOE f(void (Box::*)() noexcept const &&)
             _Z1fPDOLb1EEFvvE f(void (*)() noexcept(true))
             _Z1fPDwicEFvvE f(void (*)() throw(int, char))
             _Z1fPDxFvvE f(void (*)() transaction_safe)",
        );
    }

    #[test]
    fn qualifiers_and_references_merge_with_an_arguments() {
        assert_spells(
            "_Z1fIKiEvRKT_ void f<int const>(int const&)
             _Z1fIA3_KcEvRKT_ void f<char const [3]>(char const (&) [3])
             _Z1fIFivEEvRKT_ void f<int ()>(int ( const&)())
             _Z1fIRiEvOT_ void f<int&>(int&)
             _Z1fIOiEvOT_RS1_ void f<int&&>(int&&, int&)",
        );
    }
}
