//! Template arguments, parameters and their declarations, and C++20's constraints.

use super::Parser;
use super::cursor::Cursor;
use crate::memory::Memory;
use crate::tree::{Declared, Id, List, Node};

pub(super) fn at_declaration(input: &Cursor<'_>) -> bool {
    matches!(input.peek_pair(), [b'T', b'y' | b'k' | b'n' | b't' | b'p'])
}

impl<M: Memory> Parser<'_, M> {
    /// A template with the arguments that follow.
    pub(super) fn instance_of(&mut self, template: Id) -> Option<Id> {
        let arguments = self.template_arguments()?;
        self.add(Node::Template(template, arguments))
    }

    /// A name, with template arguments if some follow.
    pub(super) fn maybe_instance_of(&mut self, name: Id) -> Option<Id> {
        if self.input.peek() == b'I' { self.instance_of(name) } else { Some(name) }
    }

    pub(super) fn template_arguments(&mut self) -> Option<List> {
        self.input.expect(b'I')?;
        let outer = (self.class_name, self.in_conversion);
        self.in_conversion = false;
        let arguments = self.list(|input| matches!(input.peek(), b'E' | b'Q'), Self::template_argument)?;
        self.requires_clause()?;
        self.input.expect(b'E')?;
        (self.class_name, self.in_conversion) = outer;
        Some(arguments)
    }

    pub(super) fn template_argument(&mut self) -> Option<Id> {
        // A declaration tells overloads apart, and is not spelled.
        while at_declaration(&self.input) {
            self.declaration()?;
        }
        match self.input.peek() {
            b'L' => self.expression(),
            b'X' => {
                self.input.skip(1);
                let value = self.expression()?;
                self.input.eat(b'E').then_some(value)
            }
            // Older compilers open a pack with `I`.
            b'J' | b'I' => {
                self.input.skip(1);
                let arguments = self.deeper(|parser| parser.list_to_end(Self::template_argument))?;
                self.add(Node::Pack(arguments))
            }
            _ => self.type_(),
        }
    }

    pub(super) fn template_parameter(&mut self) -> Option<Id> {
        self.input.skip(1);
        let level = if self.input.eat(b'L') { self.input.index()? } else { 0 };
        let index = self.input.index()?;
        self.add(Node::Parameter { level, index })
    }

    pub(super) fn declaration(&mut self) -> Option<Id> {
        let is_pack = self.input.eat_all(b"Tp");
        let declared = self.deeper(|parser| match &parser.input.take_pair()? {
            b"Ty" => Some(Declared::Type),
            b"Tk" => parser.name().map(Declared::Constrained),
            b"Tn" => parser.type_().map(Declared::Value),
            b"Tt" => {
                let parameters = parser.list(|input| !at_declaration(input), Self::declaration)?;
                parser.requires_clause()?;
                parser.input.eat(b'E').then_some(Declared::Template(parameters))
            }
            _ => None,
        })?;
        self.add(Node::Declaration { declared, is_pack })
    }

    /// The condition after `requires`, if there is one here.
    pub(super) fn requires_clause(&mut self) -> Option<Option<Id>> {
        if !self.input.eat(b'Q') {
            return Some(None);
        }
        let class_name = self.class_name;
        let condition = self.expression()?;
        self.class_name = class_name;
        Some(Some(condition))
    }

    pub(super) fn requires_expression(&mut self, has_parameters: bool) -> Option<Id> {
        let parameters =
            if has_parameters { self.list(|input| input.eat(b'_'), Self::type_)? } else { List::default() };
        let requirements = self.list_to_end(Self::requirement)?;
        self.add(Node::Requires { parameters, requirements })
    }

    fn requirement(&mut self) -> Option<Id> {
        match self.input.take()? {
            b'T' => self.wrap(&("typename ", ""), Self::type_),
            b'Q' => self.wrap(&("requires ", ""), Self::expression),
            b'X' => {
                let mut requirement = self.expression()?;
                if matches!(self.input.peek(), b'N' | b'R') {
                    let around = if self.input.eat(b'N') { &("{", "} noexcept") } else { &("{", "}") };
                    requirement = self.add(Node::Wrapped(around, requirement))?;
                }
                if !self.input.eat(b'R') {
                    return Some(requirement);
                }
                let concept = self.name()?;
                self.add(Node::Binary(&(" -> ", ""), requirement, concept))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_refuses, assert_spells};

    #[test]
    fn arguments_are_types_values_packs_and_templates() {
        assert_spells(
            "_Z1fIiLi3EJclEEvv void f<int, 3, char, long>()
             _Z1fIIclEEvDpT_ void f<char, long>(char, long)
             _Z1fI3BoxEvT_IiES1_ void f<Box>(Box<int>, Box)
             _Z1fIXadL_Z3boxEEEvv void f<&box>()",
        );
    }

    #[test]
    fn declarations_of_parameters_are_passed_over() {
        assert_spells(
            "_Z4pickITk5SmalliEiT_ int pick<int>(int)
             _Z4pickITk4AddsIcEiEvT_ void pick<int>(int)
             _Z4pickITnDaLi1EEvv void pick<1>()
             _Z4pickITpTk5SmallJicEEvDpT_ void pick<int, char>(int, char)
             _Z4pickITtTyTniE3BoxEvv void pick<Box>()
             _Z4pickIiQ5SmallIT_EEvS0_ void pick<int>(int)",
        );
    }

    #[test]
    fn a_trailing_requires_clause_is_spelled() {
        assert_spells(
            "_Z4pickIiEvT_Q5SmallIS0_E void pick<int>(int) requires Small<int>
             _Z4pickI3BoxEvvQrqTNT_3LidEQ5SmallIS1_EE void pick<Box>() requires requires { typename Box::Lid; requires Small<Box>; }
             _Z4pickIiEvvQrQT__Xppfp_Xngfp_NR5SmallE void pick<int>() requires requires (int) { {parm#1}++; {-{parm#1}} noexcept -> Small; }",
        );
    }

    #[test]
    fn an_unfinished_constraint_is_refused() {
        assert_refuses(&["_Z4pickITk5SmallEvv", "_Z4pickIiQEvv", "_Z4pickIiEvvQ", "_Z4pickIiEvvQrqi"]);
    }
}
