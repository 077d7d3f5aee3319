//! Expressions, which appear in `decltype`, template arguments and constraints.

use super::Parser;
use crate::memory::Memory;
use crate::operators::{self, Operands};
use crate::tree::{Id, Node};

impl<M: Memory> Parser<'_, M> {
    pub(super) fn expression(&mut self) -> Option<Id> {
        self.deeper(|parser| match parser.input.peek_pair() {
            [b'L', _] => parser.literal(),
            [b'T', _] => {
                parser.template_parameter().and_then(|parameter| parser.maybe_instance_of(parameter))
            }
            [b'0'..=b'9', _] | [b'o' | b'd', b'n'] => parser.simple_name(None),
            [b'f', b'p'] => parser.function_parameter(),
            [b'f', b'L'] if parser.input.ahead(2).is_ascii_digit() => parser.function_parameter(),
            [b'u', _] => {
                parser.input.skip(1);
                let (name, arguments) = (parser.source_name()?, parser.list_to_end(Self::template_argument)?);
                parser.add(Node::Call(name, arguments))
            }
            _ => parser.operation(),
        })
    }

    fn operation(&mut self) -> Option<Id> {
        let code = self.input.take_pair()?;
        let node = match &code {
            b"sr" => return self.scoped_name(),
            b"gs" => return self.wrap(&("::", ""), Self::expression),
            b"st" => return self.wrap(&("sizeof (", ")"), Self::type_),
            b"at" => return self.wrap(&("alignof (", ")"), Self::type_),
            b"ti" => return self.wrap(&("typeid (", ")"), Self::type_),
            b"te" => return self.wrap(&("typeid (", ")"), Self::expression),
            b"nx" => return self.wrap(&("noexcept (", ")"), Self::expression),
            b"rq" | b"rQ" => return self.requires_expression(code[1] == b'Q'),
            b"di" | b"dx" | b"dX" => self.designated(code[1])?,
            b"fl" | b"fr" | b"fL" | b"fR" => self.fold(code[1])?,
            b"nw" | b"na" => self.new_expression()?,
            b"so" => self.subobject()?,
            b"sz" => Node::Prefix("sizeof", self.expression()?),
            b"az" => Node::Prefix("alignof", self.expression()?),
            b"tw" => Node::Prefix("throw", self.expression()?),
            b"tr" => Node::Fixed("throw"),
            b"sp" => Node::Expansion(self.expression()?),
            b"sZ" => Node::PackSize(self.expression()?),
            b"sP" => Node::ArgumentCount(self.list_to_end(Self::template_argument)?),
            b"cl" | b"cp" => Node::Call(self.expression()?, self.list_to_end(Self::expression)?),
            b"il" => Node::Braces(None, self.list_to_end(Self::expression)?),
            b"tl" => Node::Braces(Some(self.type_()?), self.list_to_end(Self::expression)?),
            b"qu" => Node::Conditional(self.expression()?, self.expression()?, self.expression()?),
            b"sc" => Node::NamedCast(&"static_cast", self.type_()?, self.expression()?),
            b"dc" => Node::NamedCast(&"dynamic_cast", self.type_()?, self.expression()?),
            b"cc" => Node::NamedCast(&"const_cast", self.type_()?, self.expression()?),
            b"rc" => Node::NamedCast(&"reinterpret_cast", self.type_()?, self.expression()?),
            b"cv" => {
                let to = self.type_()?;
                Node::Cast {
                    to,
                    operand: if self.input.eat(b'_') { self.arguments()? } else { self.expression()? },
                }
            }
            b"mc" => {
                let cast = Node::Cast { to: self.type_()?, operand: self.expression()? };
                self.input.offset();
                self.input.eat(b'E').then_some(cast)?
            }
            b"ix" => Node::Infix(code, self.expression()?, self.expression()?),
            b"dt" | b"pt" => Node::Infix(code, self.expression()?, self.member()?),
            _ => match operators::by_code(code)? {
                (operator, Operands::One) => Node::Prefix(operator, self.expression()?),
                (_, Operands::Two) => Node::Infix(code, self.expression()?, self.expression()?),
                // Only `++` and `--` are left.
                (operator, Operands::Special) if self.input.eat(b'_') => {
                    Node::Prefix(operator, self.expression()?)
                }
                (operator, Operands::Special) => Node::Postfix(operator, self.expression()?),
            },
        };
        self.add(node)
    }

    /// What follows `.` or `->`.
    fn member(&mut self) -> Option<Id> {
        match &self.input.peek_pair() {
            b"gs" | b"sr" | [b'L', b'_' | b'Z'] => self.expression(),
            _ => self.simple_name(None),
        }
    }

    fn arguments(&mut self) -> Option<Id> {
        let arguments = self.list_to_end(Self::expression)?;
        self.add(Node::Arguments(arguments))
    }

    fn literal(&mut self) -> Option<Id> {
        self.input.skip(1);
        // Older compilers leave out the underscore.
        let literal = if self.input.eat_all(b"_Z") || self.input.eat(b'Z') {
            self.encoding()?
        } else {
            let is_nullptr = self.input.rest().starts_with(b"DnE");
            let of_type = self.type_()?;
            let is_negative = self.input.eat(b'n');
            let value = self.input.take_while(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'_'));
            match self.tree[of_type] {
                _ if !value.is_empty() => self.add(Node::Literal { of_type, value, is_negative })?,
                _ if is_nullptr => of_type,
                // A string's characters are not in the name.
                Node::Array { .. } => self.add(Node::Wrapped(&("\"<", ">\""), of_type))?,
                Node::Builtin(_) => return None,
                // A lambda.
                _ => of_type,
            }
        };
        self.input.eat(b'E').then_some(literal)
    }

    fn function_parameter(&mut self) -> Option<Id> {
        if self.input.eat_all(b"fpT") {
            return self.add(Node::Fixed("this"));
        }
        if self.input.take_pair()? == *b"fL" {
            self.input.number()?;
            self.input.expect(b'p')?;
        }
        self.cv_qualifiers();
        let number = self.input.ordinal()?;
        self.add(Node::Numbered("parm", number))
    }

    fn designated(&mut self, kind: u8) -> Option<Node> {
        let designator = match kind {
            b'i' => self.wrap(&(".", ""), Self::source_name)?,
            b'x' => self.wrap(&("[", "]"), Self::expression)?,
            _ => {
                let (first, last) = (self.wrap(&("[", ""), Self::expression)?, self.expression()?);
                self.add(Node::Binary(&(" ... ", "]"), first, last))?
            }
        };
        Some(Node::Designated { designator, value: self.expression()? })
    }

    fn fold(&mut self, kind: u8) -> Option<Node> {
        let operator = self.input.take_pair()?;
        let left = if kind == b'l' { None } else { Some(self.expression()?) };
        let right = if kind == b'r' { None } else { Some(self.expression()?) };
        Some(Node::Fold { operator, left, right })
    }

    fn new_expression(&mut self) -> Option<Node> {
        let placement = self.list(|input| input.eat(b'_'), Self::expression)?;
        let of_type = self.type_()?;
        let initializer = if self.input.eat(b'E') {
            None
        } else if self.input.eat_all(b"pi") {
            Some(self.arguments()?)
        } else {
            Some(self.expression()?)
        };
        Some(Node::New { placement, of_type, initializer })
    }

    /// A part of an object, known by its type and offset: `table.<int at offset 8>`.
    fn subobject(&mut self) -> Option<Node> {
        let (of_type, object) = (self.type_()?, self.expression()?);
        let around = if self.input.peek() == b'n' { &(" at offset -", "") } else { &(" at offset ", "") };
        let digits = self.input.offset();
        let offset = self.add(if digits.is_empty() { Node::Fixed("0") } else { Node::Source(digits) })?;
        // Which members of unions lead there, and whether it is past an array's end.
        self.input.take_while(|byte| matches!(byte, b'_' | b'0'..=b'9' | b'p'));
        self.input.expect(b'E')?;
        let part = self.add(Node::Binary(around, of_type, offset))?;
        Some(Node::Binary(&(".<", ">"), object, part))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_refuses, assert_spells};

    #[test]
    fn calls_casts_and_allocations_are_read() {
        assert_spells(
            "_Z1fIiEDTcl4openfp_fp0_EET_i decltype (open({parm#1}, {parm#2})) f<int>(int, int)
             _Z1fIiEDTclptfpT4openIT_EEEv decltype ((this->(open<int>))()) f<int>()
             _Z1fIiEDTcvT__Li1ELi2EEEv decltype ((int)(1, 2)) f<int>()
             _Z1fIiEDTrcPT_fp_El decltype (reinterpret_cast<int*>({parm#1})) f<int>(long)
             _Z1fIiEDTgsnwfp__T_piLi1EEEPv decltype (::new ({parm#1}) int(1)) f<int>(void*)
             _Z1fIiEDTdafp_EPT_ decltype (delete[] {parm#1}) f<int>(int*)
             _Z1fIXtl3Boxdi3lidLi1EdXLi0ELi2ELi3EEEEvv void f<Box{.lid=(1), [0 ... 2]=(3)}>()",
        );
    }

    #[test]
    fn newer_expressions_are_read() {
        assert_spells(
            "_Z1fIiEDTnxfL0p_ET_ decltype (noexcept ({parm#1})) f<int>(int)
             _Z1fIiEDTtiT_Ev decltype (typeid (int)) f<int>()
             _Z1fIXadsoiL_Z5tableE8EEEvv void f<&(table.<int at offset 8>)>()
             _Z1fIXtl3BoxLA3_KcEEEEvv void f<Box{\"<char const [3]>\"}>()",
        );
    }

    #[test]
    fn an_unfinished_expression_is_refused() {
        assert_refuses(&["_Z1fIXplLi1EEEvv", "_Z1fILiEEvv", "_Z1fIXzzLi1EEEvv", "_Z1fIXfpEEvv"]);
    }
}
