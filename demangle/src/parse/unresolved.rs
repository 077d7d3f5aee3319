//! Names in expressions that depend on a template parameter, such as `T::value`.

use super::{Dialect, Parser};
use crate::memory::Memory;
use crate::tree::{Id, Node};

impl<M: Memory> Parser<'_, M> {
    /// What follows `sr`: scopes, and a name in the last.
    pub(super) fn scoped_name(&mut self) -> Option<Id> {
        let is_ambiguous = self.input.peek().is_ascii_digit();
        self.depends_on_dialect |= is_ambiguous;
        let scope =
            if is_ambiguous && self.dialect == Dialect::Standard { self.scopes()? } else { self.type_()? };
        self.simple_name(Some(scope))
    }

    fn scopes(&mut self) -> Option<Id> {
        let mut scope = self.simple_name(None)?;
        while !self.input.eat(b'E') {
            scope = self.simple_name(Some(scope))?;
        }
        Some(scope)
    }

    /// An identifier, operator or destructor, with its template arguments.
    pub(super) fn simple_name(&mut self, scope: Option<Id>) -> Option<Id> {
        let mut name = if self.input.eat_all(b"dn") {
            let is_type = !self.input.peek().is_ascii_digit();
            self.wrap(&("~", ""), if is_type { Self::type_ } else { Self::source_name })?
        } else {
            // Older compilers leave this out before an operator.
            self.input.eat_all(b"on");
            self.unqualified_name(None)?
        };
        if let Some(scope) = scope {
            name = self.add(Node::Nested(scope, name))?;
        }
        self.maybe_instance_of(name)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::assert_spells;

    #[test]
    fn each_compilers_scopes_are_read() {
        assert_spells(
            "_Z1fI3BoxEDTsrT_4sizeEv decltype (Box::size) f<Box>()
             _Z1fIiEDTsr3BoxIT_E4sizeEv decltype (Box<int>::size) f<int>()
             _Z1fIiEDTsr3BoxIT_EE4sizeEv decltype (Box<int>::size) f<int>()
             _Z1fIiEDTgssr4toys3BoxIT_EE4sizeIcEEv decltype (::toys::Box<int>::size<char>) f<int>()
             _Z1fI3BoxEDTsrNT_3LidE4sizeES2_ decltype (Box::Lid::size) f<Box>(Box::Lid)
             _Z1fI3BoxEDTsrT_onplEv decltype (Box::operator+) f<Box>()",
        );
    }

    #[test]
    fn a_destructor_is_read() {
        assert_spells("_Z1fI3BoxEDTcldtfp_dnT_EES1_ decltype (({parm#1}.(~Box))()) f<Box>(Box)");
    }
}
