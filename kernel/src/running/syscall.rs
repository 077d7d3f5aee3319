//! Asks the kernel about its BPF programs, through bpf(2). The structs are those of `linux/bpf.h`.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

const PROG_GET_NEXT_ID: libc::c_long = 11;
const PROG_GET_FD_BY_ID: libc::c_long = 13;
const OBJ_GET_INFO_BY_FD: libc::c_long = 15;
const BTF_GET_FD_BY_ID: libc::c_long = 19;

/// A program's machine code.
pub struct Program {
    /// The hash of all its functions together.
    pub tag: [u8; 8],
    pub btf_id: u32,
    pub functions: Vec<Function>,
    pub lines: Vec<Line>,
}

pub struct Function {
    pub start: u64,
    pub size: u32,
    /// The hash that its name in kallsyms has, unless it is the first, which may have the program's.
    pub tag: [u8; 8],
}

pub struct Line {
    pub address: u64,
    /// An offset into the BTF's strings.
    pub file: u32,
    /// The line and the column.
    pub position: u32,
}

/// `bpf_prog_info`, as far as Linux 5.0 has it. An older kernel leaves the rest 0.
#[derive(Default)]
#[repr(C)]
struct ProgramInfo {
    _type_and_id: u64,
    tag: [u8; 8],
    _before_functions: [u64; 11],
    nr_jited_ksyms: u32,
    nr_jited_func_lens: u32,
    jited_ksyms: u64,
    jited_func_lens: u64,
    btf_id: u32,
    _func_info: [u32; 4],
    nr_line_info: u32,
    line_info: u64,
    jited_line_info: u64,
    nr_jited_line_info: u32,
    line_info_rec_size: u32,
    jited_line_info_rec_size: u32,
    nr_prog_tags: u32,
    prog_tags: u64,
}

/// The start of `bpf_btf_info`.
#[derive(Default)]
#[repr(C)]
struct BtfInfo {
    btf: u64,
    btf_size: u32,
    _id: u32,
}

/// `bpf_line_info`: the instruction, the file, the line's text, and the position.
type LineInfo = [u32; 4];

/// # Safety
///
/// `attributes` must be what `command` takes, and the memory that they point to must be writable.
unsafe fn bpf<T>(command: libc::c_long, attributes: &mut T) -> Option<i32> {
    // SAFETY: the kernel touches no more of `attributes` than their size, and the caller vouches for the rest.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut *attributes, size_of::<T>()) };
    i32::try_from(result).ok().filter(|&result| result >= 0)
}

fn next_program(after: u32) -> Option<u32> {
    let mut ids = [after, 0];
    // SAFETY: the command takes an ID, and writes the next one after it.
    unsafe { bpf(PROG_GET_NEXT_ID, &mut ids) }.map(|_| ids[1])
}

/// `command` is one of the two that open by ID.
fn open(command: libc::c_long, mut id: u32) -> Option<OwnedFd> {
    // SAFETY: the command takes an ID, and returns a new descriptor, which is closed on exec.
    unsafe { bpf(command, &mut id).map(|descriptor| OwnedFd::from_raw_fd(descriptor)) }
}

/// # Safety
///
/// `info` must be the struct for that kind of object, and each address in it must have room for its count.
unsafe fn fill<T>(object: &OwnedFd, mut info: T) -> Option<T> {
    #[repr(C)]
    struct Request(i32, u32, u64);
    let mut request =
        Request(object.as_raw_fd(), size_of::<T>() as u32, address(std::slice::from_mut(&mut info)));
    // SAFETY: the request gives `info` with its size, and the caller vouches for what that points to.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut request) }.map(|_| info)
}

fn address<T>(buffer: &mut [T]) -> u64 {
    buffer.as_mut_ptr().expose_provenance() as u64
}

/// Each loaded program that this thread may ask about. Addresses that it may not see are 0.
pub fn programs() -> impl Iterator<Item = Program> {
    std::iter::successors(next_program(0), |&id| next_program(id)).filter_map(program)
}

fn program(id: u32) -> Option<Program> {
    let object = open(PROG_GET_FD_BY_ID, id)?;
    // SAFETY: every count is 0.
    let counts = unsafe { fill(&object, ProgramInfo::default()) }?;
    let has_known_records =
        counts.line_info_rec_size as usize == size_of::<LineInfo>() && counts.jited_line_info_rec_size == 8;
    let function_count = counts.nr_jited_ksyms;
    let line_count = if has_known_records { counts.nr_jited_line_info } else { 0 };
    let [functions, lines] = [function_count, line_count].map(|count| count as usize);
    let mut starts = vec![0u64; functions];
    let mut sizes = vec![0u32; functions];
    let mut tags = vec![[0u8; 8]; functions];
    let mut addresses = vec![0u64; lines];
    let mut records = vec![LineInfo::default(); lines];
    let request = ProgramInfo {
        nr_jited_ksyms: function_count,
        jited_ksyms: address(&mut starts),
        nr_jited_func_lens: function_count,
        jited_func_lens: address(&mut sizes),
        nr_prog_tags: function_count,
        prog_tags: address(&mut tags),
        nr_line_info: line_count,
        line_info: address(&mut records),
        line_info_rec_size: counts.line_info_rec_size,
        nr_jited_line_info: line_count,
        jited_line_info: address(&mut addresses),
        jited_line_info_rec_size: counts.jited_line_info_rec_size,
        ..ProgramInfo::default()
    };
    // SAFETY: each buffer has its count of records, of the size that the kernel gave.
    unsafe { fill(&object, request) }?;
    let functions = starts.into_iter().zip(sizes).zip(tags);
    let lines = addresses.into_iter().zip(records);
    Some(Program {
        tag: counts.tag,
        btf_id: counts.btf_id,
        functions: functions.map(|((start, size), tag)| Function { start, size, tag }).collect(),
        lines: lines.map(|(address, [_, file, _, position])| Line { address, file, position }).collect(),
    })
}

/// The bytes of a BTF object. The kernel loads none of over 16 MiB.
pub fn btf(id: u32) -> Option<Vec<u8>> {
    let object = open(BTF_GET_FD_BY_ID, id)?;
    // SAFETY: the size is 0.
    let btf_size = unsafe { fill(&object, BtfInfo::default()) }?.btf_size;
    let mut bytes = vec![0; btf_size as usize];
    // SAFETY: the buffer has that size.
    unsafe { fill(&object, BtfInfo { btf: address(&mut bytes), btf_size, _id: 0 }) }.map(|_| bytes)
}
