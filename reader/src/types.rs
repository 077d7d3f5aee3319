use crate::{Error, Index, Object, Part, Text, TypeKind};
use symidx_format::container::Kind;
use symidx_format::records::{self, Span};
use symidx_format::types;

const CORRUPT: Error = Error::Corrupt(Part::Types);

/// The size and fields of a type that the index was built with.
#[derive(Clone, Copy, Debug)]
pub struct TypeLayout<'a> {
    /// The name that it was asked for by.
    pub name: Text<'a>,
    /// What it is.
    pub kind: TypeKind,
    /// Its size in bytes.
    pub size: u64,
    index: &'a Index<'a>,
    fields: &'a [types::Field],
}

/// A member of a type, or of one of its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field<'a> {
    /// Its path, as `offsetof` takes it: `count`, `inner.flags` or `items[0].key`.
    pub name: Text<'a>,
    /// Its type, for people to read.
    pub type_name: Text<'a>,
    /// Its first byte's offset in the outermost type.
    pub offset: u64,
    /// How many bytes it lies in; `None` if the debug info does not define its type.
    pub size: Option<u64>,
    /// For a bit field, its first bit's offset in the outermost type.
    pub bit_offset: Option<u64>,
    /// For a bit field, its width.
    pub bit_size: Option<u32>,
}

impl<'a> TypeLayout<'a> {
    /// Its fields in declaration order, each followed by those nested in it.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = Result<Field<'a>, Error>> + use<'a> {
        let index = self.index;
        self.fields.iter().map(move |field| {
            let bit_size = Some(field.bit_size.get()).filter(|&bits| bits != 0);
            Ok(Field {
                name: index.text(field.name)?,
                type_name: index.text(field.type_name)?,
                offset: field.bit_offset.get() / 8,
                size: Some(field.size.get()).filter(|&size| size != types::UNKNOWN_SIZE),
                bit_offset: bit_size.map(|_| field.bit_offset.get()),
                bit_size,
            })
        })
    }

    /// The field with this path.
    pub fn field(&self, path: &str) -> Result<Option<Field<'a>>, Error> {
        self.fields().find(|field| field.as_ref().map_or(true, |field| field.name == path)).transpose()
    }
}

impl<'a> Object<'a> {
    /// Its types, and the whole fields section.
    fn type_records(&self) -> Option<(&'a [types::Type], &'a [types::Field])> {
        let section = |kind| self.index.container.section(kind);
        let span = records::parse::<Span>(section(Kind::TYPE_OBJECTS))?.get(self.position())?;
        Some((span.of(records::parse(section(Kind::TYPES))?)?, records::parse(section(Kind::TYPE_FIELDS))?))
    }

    /// The types that it was built with, by name.
    pub fn type_layouts(&self) -> impl Iterator<Item = Result<TypeLayout<'a>, Error>> + use<'a> {
        let index = self.index;
        let found = if self.has_types() { self.type_records() } else { Some(Default::default()) };
        let (types, fields) = found.unwrap_or_default();
        found.is_none().then_some(Err(CORRUPT)).into_iter().chain(types.iter().map(move |record| {
            Ok(TypeLayout {
                name: index.text(record.name)?,
                kind: record.kind(),
                size: record.size.get(),
                index,
                fields: record.fields.of(fields).ok_or(CORRUPT)?,
            })
        }))
    }

    /// The type that was asked for as `name`.
    pub fn type_layout(&self, name: &str) -> Result<Option<TypeLayout<'a>>, Error> {
        self.type_layouts()
            .find(|layout| layout.as_ref().map_or(true, |layout| layout.name == name))
            .transpose()
    }
}
