//! Types.

use super::Parser;
use super::cursor::Cursor;
use crate::builtins;
use crate::memory::Memory;
use crate::tree::{Around, Id, List, Node, Qualifiers, Signature};

fn at_parameters_end(input: &Cursor<'_>, distance: usize) -> bool {
    match input.ahead(distance) {
        0 | b'E' | b'.' | b'Q' => true,
        b'R' | b'O' => input.ahead(distance + 1) == b'E',
        _ => false,
    }
}

fn at_function_type(input: &Cursor<'_>) -> bool {
    matches!(input.peek_pair(), [b'F', _] | [b'D', b'o' | b'O' | b'w' | b'x'])
}

impl<M: Memory> Parser<'_, M> {
    pub(super) fn type_(&mut self) -> Option<Id> {
        if let Some(builtin) = builtins::by_letter(self.input.peek()) {
            self.input.skip(1);
            return self.add(Node::Builtin(builtin));
        }
        self.deeper(Self::compound_type)
    }

    fn compound_type(&mut self) -> Option<Id> {
        let id = match self.input.peek() {
            b'N' | b'Z' => self.name()?,
            b'S' | b'0'..=b'9' | b'W' | b'L' => match self.unscoped_name()? {
                (known, true) => return Some(known),
                (name, false) => name,
            },
            b'P' => {
                self.input.skip(1);
                let target = self.type_()?;
                self.add(Node::Pointer(target))?
            }
            kind @ (b'R' | b'O') => {
                self.input.skip(1);
                let target = self.type_()?;
                self.add(Node::Reference { target, is_rvalue: kind == b'O' })?
            }
            b'r' | b'V' | b'K' | b'F' => self.qualified_type()?,
            b'T' => self.dependent_type()?,
            b'D' if at_function_type(&self.input) => self.qualified_type()?,
            b'D' => return self.type_after_d(),
            _ => self.unusual_type()?,
        };
        self.remember(id)
    }

    #[inline(never)]
    fn unusual_type(&mut self) -> Option<Id> {
        if matches!(self.input.peek_pair(), [b'U', b'l' | b't']) {
            return self.name();
        }
        match self.input.take()? {
            b'A' => {
                let size = if self.input.peek() == b'_' { None } else { Some(self.size()?) };
                self.input.expect(b'_')?;
                let element = self.type_()?;
                self.add(Node::Array { element, size })
            }
            b'M' => {
                let (class, member) = (self.type_()?, self.type_()?);
                self.add(Node::MemberPointer { class, member })
            }
            kind @ (b'C' | b'G') => {
                let word = self.add(Node::Fixed(if kind == b'C' { "_Complex" } else { "_Imaginary" }))?;
                self.modified_by(word)
            }
            b'U' => {
                let word = self.source_name()?;
                let word = self.maybe_instance_of(word)?;
                self.modified_by(word)
            }
            b'u' => {
                let name = self.source_name()?;
                if self.input.peek() != b'I' {
                    return Some(name);
                }
                // A trait that the compiler has built in, such as `__remove_cv(T)`.
                let arguments = self.template_arguments()?;
                self.add(Node::Call(name, arguments))
            }
            _ => None,
        }
    }

    fn modified_by(&mut self, word: Id) -> Option<Id> {
        let inner = self.type_()?;
        self.add(Node::Modified(inner, word))
    }

    /// A number, or an expression that gives one.
    fn size(&mut self) -> Option<Id> {
        let digits = self.input.digits();
        if digits.is_empty() { self.expression() } else { self.add(Node::Source(digits)) }
    }

    fn dependent_type(&mut self) -> Option<Id> {
        let keyword: Around = match self.input.ahead(1) {
            b's' => &("struct ", ""),
            b'u' => &("union ", ""),
            b'e' => &("enum ", ""),
            _ => {
                let parameter = self.template_parameter()?;
                if self.input.peek() != b'I' || self.in_conversion {
                    return Some(parameter);
                }
                self.remember(parameter)?;
                return self.instance_of(parameter);
            }
        };
        self.input.skip(2);
        self.wrap(keyword, Self::name)
    }

    #[inline(never)]
    fn type_after_d(&mut self) -> Option<Id> {
        let [_, letter] = self.input.take_pair()?;
        let id = match letter {
            b'p' => {
                let pattern = self.type_()?;
                self.add(Node::Expansion(pattern))?
            }
            b't' | b'T' => {
                let decltype = self.wrap(&("decltype (", ")"), Self::expression)?;
                self.input.eat(b'E').then_some(decltype)?
            }
            b'v' => {
                self.input.eat(b'_');
                let word = self.wrap(&("__vector(", ")"), Self::size)?;
                self.input.expect(b'_')?;
                self.modified_by(word)?
            }
            b'k' => self.wrap(&("", " auto"), Self::name)?,
            b'K' => self.wrap(&("", " decltype(auto)"), Self::name)?,
            b'B' | b'U' => {
                let around = if letter == b'B' { &("_BitInt(", ")") } else { &("unsigned _BitInt(", ")") };
                let integer = self.wrap(around, Self::size)?;
                self.input.eat(b'_').then_some(integer)?
            }
            b'F' => return self.sized_float(),
            _ => return self.add(Node::Builtin(builtins::by_letter_after_d(letter)?)),
        };
        self.remember(id)
    }

    fn sized_float(&mut self) -> Option<Id> {
        if self.input.eat_all(b"16b") {
            return self.add(Node::Builtin(builtins::BFLOAT16));
        }
        let bits = self.size()?;
        match self.input.take()? {
            b'_' => self.add(Node::Wrapped(&("_Float", ""), bits)),
            b'x' => self.add(Node::Wrapped(&("_Float", "x"), bits)),
            _ => None,
        }
    }

    pub(super) fn cv_qualifiers(&mut self) -> Qualifiers {
        let mut qualifiers = Qualifiers::NONE;
        loop {
            qualifiers = qualifiers.with(match self.input.peek() {
                b'r' => Qualifiers::RESTRICT,
                b'V' => Qualifiers::VOLATILE,
                b'K' => Qualifiers::CONST,
                _ => return qualifiers,
            });
            self.input.skip(1);
        }
    }

    pub(super) fn reference_qualifier(&mut self) -> Qualifiers {
        if self.input.eat(b'R') {
            Qualifiers::LVALUE
        } else if self.input.eat(b'O') {
            Qualifiers::RVALUE
        } else {
            Qualifiers::NONE
        }
    }

    fn qualified_type(&mut self) -> Option<Id> {
        let qualifiers = self.cv_qualifiers();
        if at_function_type(&self.input) {
            return self.function_type(qualifiers);
        }
        let inner = self.type_()?;
        self.add(Node::Qualified(inner, qualifiers))
    }

    #[inline(never)]
    fn function_type(&mut self, mut qualifiers: Qualifiers) -> Option<Id> {
        let exceptions = self.exception_specification()?;
        if self.input.eat_all(b"Dx") {
            qualifiers = qualifiers.with(Qualifiers::TRANSACTION_SAFE);
        }
        self.input.expect(b'F')?;
        // `extern "C"` is not spelled.
        self.input.eat(b'Y');
        let result = Some(self.type_()?);
        let parameters = self.parameters()?;
        let qualifiers = qualifiers.with(self.reference_qualifier());
        self.input.expect(b'E')?;
        self.add(Node::Signature(Signature { result, parameters, qualifiers, exceptions }))
    }

    fn exception_specification(&mut self) -> Option<Option<Id>> {
        let specification = if self.input.eat_all(b"Do") {
            self.add(Node::Fixed("noexcept"))?
        } else if self.input.eat_all(b"DO") {
            let noexcept = self.wrap(&("noexcept(", ")"), Self::expression)?;
            self.input.eat(b'E').then_some(noexcept)?
        } else if self.input.eat_all(b"Dw") {
            let (throw, types) = (self.add(Node::Fixed("throw"))?, self.list_to_end(Self::type_)?);
            self.add(Node::Call(throw, types))?
        } else {
            return Some(None);
        };
        Some(Some(specification))
    }

    /// A function's parameters: a lone `void`, or one or more types.
    pub(super) fn parameters(&mut self) -> Option<List> {
        if self.input.peek() == b'v' && at_parameters_end(&self.input, 1) {
            self.input.skip(1);
            return Some(List::default());
        }
        self.list(|input| at_parameters_end(input, 0), Self::type_).filter(|types| !types.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_refuses, assert_spells};

    #[test]
    fn built_in_and_extended_types_are_read() {
        assert_spells(
            "_Z1fahstjmxyno f(signed char, unsigned char, short, unsigned short, unsigned int, unsigned long, long long, unsigned long long, __int128, unsigned __int128)
             _Z1fwDuDsDiDnegz f(wchar_t, char8_t, char16_t, char32_t, decltype(nullptr), long double, __float128, ...)
             _Z1fDF16_DF32xDF16bDh f(_Float16, _Float32x, std::bfloat16_t, half)
             _Z1fDv4_fCdS_ f(float __vector(4), double _Complex, float __vector(4))
             _Z1fPU3AS1Ki f(int const AS1*)
             _Z1fu4quad f(quad)
             _Z1fPrVKi f(int const volatile restrict*)",
        );
    }

    #[test]
    fn a_qualified_function_type_is_one_back_reference() {
        assert_spells(
            "_Z1fM3BoxKFvvES1_ f(void (Box::*)() const, void (Box::*)() const)
             _Z1fPDoFvvES0_ f(void (*)() noexcept, void (*)() noexcept)",
        );
    }

    #[test]
    fn newer_types_are_read() {
        assert_spells(
            "_Z1fDB7_DU9_ f(_BitInt(7), unsigned _BitInt(9))
             _Z1fIiEvu7__decayIT_E void f<int>(__decay(int))
             _Z1fI3BoxEvTsNT_3LidE void f<Box>(struct Box::Lid)
             _Z1fITnDk5SmallLi1EEvv void f<1>()",
        );
    }

    #[test]
    fn an_unfinished_type_is_refused() {
        assert_refuses(&["_Z1fP", "_Z1fA3i", "_Z1fFvE", "_Z1fFvv", "_Z1fDv4f", "_Z1fDq"]);
    }
}
