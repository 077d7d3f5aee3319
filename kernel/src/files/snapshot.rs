//! A layout as a file, in the two forms of `spec/snapshot.md`.

use super::snapshot_lines::{self, Table};
use crate::statement::{LoadedModule, Slide};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::collections::BTreeMap;
use std::fmt;
use symidx_base::text::{decode_text, parse_hex};
use symidx_model::{BuildId, ListedModule, NamedRange};

const VERSION: u32 = 1;
const JSON_FORMAT: &str = "symidx-snapshot";
const BINARY_MAGIC: &[u8] = b"\x89SYMSNP\n";
/// What decoding may allocate. All of a large kernel's names take about 20 MB.
const MAX_DECODED_SIZE: usize = 256 << 20;

/// Why a snapshot could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SnapshotError(pub(super) String);

/// What a snapshot holds.
pub struct Snapshot {
    pub release: Option<String>,
    pub build_id: Option<BuildId>,
    /// `_stext`'s address, or relative.
    pub slide: Option<Slide>,
    pub modules: Vec<LoadedModule>,
    pub names: Vec<ListedModule>,
}

fn malformed(cause: impl fmt::Display) -> SnapshotError {
    SnapshotError(format!("malformed snapshot: {cause}"))
}

/// A hex string in JSON, whose numbers lose precision past 2^53 in many readers.
#[derive(Clone, Copy)]
struct Address(u64);

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(&format_args!("{:#x}", self.0))
        } else {
            serializer.serialize_u64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return u64::deserialize(deserializer).map(Self);
        }
        parse_hex(&String::deserialize(deserializer)?)
            .map(Self)
            .ok_or_else(|| de::Error::custom("an address is not hexadecimal"))
    }
}

// The binary form is these structures' fields in order: changing one needs a new version.

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Body {
    release: Option<String>,
    build_id: Option<String>,
    /// `None` in a relative snapshot.
    stext: Option<Address>,
    #[serde(default)]
    relative: bool,
    #[serde(default)]
    modules: Vec<WireModule>,
    #[serde(default)]
    names: Vec<WireNames>,
}

#[derive(Serialize, Deserialize)]
struct WireModule {
    name: String,
    build_id: Option<String>,
    base: Option<Address>,
    size: Option<u64>,
    init_base: Option<Address>,
    #[serde(default)]
    sections: BTreeMap<String, Address>,
    #[serde(default)]
    out_of_tree: bool,
    loaded_at_ns: Option<u64>,
    unloaded_at_ns: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct WireNames {
    module: String,
    /// Address, extent, type and name.
    symbols: Vec<(Address, u64, char, Box<str>)>,
}

#[derive(Serialize)]
struct Json {
    #[serde(flatten)]
    header: Header,
    #[serde(flatten)]
    body: Body,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lines: Vec<Table>,
}

/// What the JSON form has beside a [`Body`].
#[derive(Deserialize)]
struct OptionalParts {
    lines: Option<Vec<Table>>,
}

fn binary_config() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<MAX_DECODED_SIZE>()
}

impl Snapshot {
    /// Whether `bytes` are meant as the binary form.
    pub fn is_binary(bytes: &[u8]) -> bool {
        bytes.starts_with(BINARY_MAGIC)
    }

    /// Whether the JSON form seems to be somewhere in `text`.
    pub fn is_within(text: &str) -> bool {
        text.contains(JSON_FORMAT)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, SnapshotError> {
        let check = |version: u32| match version {
            VERSION => Ok(()),
            _ => Err(SnapshotError(format!(
                "snapshot has version {version}, and this symidx reads version {VERSION}"
            ))),
        };
        let (body, lines) = if let Some(rest) = bytes.strip_prefix(BINARY_MAGIC) {
            let (version, rest) = rest.split_first_chunk().ok_or_else(|| malformed("it is truncated"))?;
            check(u32::from_le_bytes(*version))?;
            match bincode::serde::decode_from_slice(rest, binary_config()) {
                Ok((body, length)) if length == rest.len() => (body, None),
                Ok(_) => return Err(malformed("bytes follow its end")),
                Err(bincode::error::DecodeError::UnexpectedEnd { .. }) => {
                    return Err(malformed("it is truncated"));
                }
                Err(error) => return Err(malformed(error)),
            }
        } else {
            let json = decode_text(bytes);
            let header: Header = serde_json::from_str(&json).map_err(malformed)?;
            if header.format != JSON_FORMAT {
                return Err(malformed(format_args!("its format is not {JSON_FORMAT}")));
            }
            check(header.version)?;
            let OptionalParts { lines } = serde_json::from_str(&json).map_err(malformed)?;
            (serde_json::from_str(&json).map_err(malformed)?, lines)
        };
        Self::from_body(body, lines.unwrap_or_default())
    }

    pub fn to_json(&self) -> Result<Vec<u8>, SnapshotError> {
        let header = Header { format: JSON_FORMAT.into(), version: VERSION };
        let json = Json { header, body: self.to_body(), lines: snapshot_lines::tables_of(&self.names) };
        Ok([serde_json::to_vec(&json).map_err(malformed)?, vec![b'\n']].concat())
    }

    pub fn to_binary(&self) -> Result<Vec<u8>, SnapshotError> {
        let mut body = self.to_body();
        let lines = snapshot_lines::tables_of(&self.names);
        if !lines.is_empty() {
            let module = snapshot_lines::carrier_name(&lines).map_err(malformed)?;
            body.names.push(WireNames { module, symbols: Vec::new() });
        }
        let body = bincode::serde::encode_to_vec(body, binary_config()).map_err(malformed)?;
        Ok([BINARY_MAGIC, &VERSION.to_le_bytes(), &body].concat())
    }

    fn to_body(&self) -> Body {
        let stext = if let Some(Slide::Symbol(_, address)) = self.slide { Some(address) } else { None };
        let modules = self.modules.iter().map(|module| {
            let address = |address: u64| {
                Address(address.wrapping_add(stext.filter(|_| module.is_relative).unwrap_or(0)))
            };
            WireModule {
                name: module.name.clone(),
                build_id: module.build_id.as_ref().map(BuildId::to_string),
                base: module.base.map(address),
                size: module.size,
                init_base: module.init_base.map(address),
                sections: module
                    .sections
                    .iter()
                    .map(|(name, &start)| (name.clone(), address(start)))
                    .collect(),
                out_of_tree: module.is_out_of_tree,
                loaded_at_ns: module.loaded_at,
                unloaded_at_ns: module.unloaded_at,
            }
        });
        let names = self.names.iter().map(|listed| WireNames {
            module: listed.name.clone(),
            symbols: listed
                .symbols
                .iter()
                .map(|symbol| (Address(symbol.start), symbol.extent, symbol.kind.into(), symbol.name.clone()))
                .collect(),
        });
        Body {
            release: self.release.clone(),
            build_id: self.build_id.as_ref().map(BuildId::to_string),
            stext: stext.map(Address),
            relative: stext.is_none(),
            modules: modules.collect(),
            names: names.collect(),
        }
    }

    fn from_body(body: Body, lines: Vec<Table>) -> Result<Self, SnapshotError> {
        let build_id =
            |hex: Option<String>| hex.map(|hex| hex.parse::<BuildId>().map_err(malformed)).transpose();
        let modules = body.modules.into_iter().map(|module| {
            Ok(LoadedModule {
                name: module.name,
                build_id: build_id(module.build_id)?,
                base: module.base.map(|address| address.0),
                size: module.size,
                init_base: module.init_base.map(|address| address.0),
                sections: module.sections.into_iter().map(|(name, address)| (name, address.0)).collect(),
                is_relative: false,
                is_out_of_tree: module.out_of_tree,
                is_unload_unsupported: false,
                loaded_at: module.loaded_at_ns,
                unloaded_at: module.unloaded_at_ns,
            })
        });
        let names = body.names.into_iter().map(|listed| {
            let symbols = listed.symbols.into_iter();
            let symbols =
                symbols.map(|(start, extent, kind, name)| NamedRange::new(name, start.0, extent, kind as u8));
            ListedModule { name: listed.module, symbols: symbols.collect() }
        });
        let mut names = names.collect();
        snapshot_lines::attach(lines, &mut names).map_err(malformed)?;
        names.iter_mut().for_each(|listed| listed.symbols.sort_by_key(|symbol| symbol.start));
        Ok(Self {
            release: body.release,
            build_id: build_id(body.build_id)?,
            slide: if body.relative {
                Some(Slide::Relative)
            } else {
                body.stext.map(|stext| Slide::Symbol("_stext".into(), stext.0))
            },
            modules: modules.collect::<Result<_, _>>()?,
            names,
        })
    }
}
