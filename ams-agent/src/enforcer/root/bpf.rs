//! The `bpf` commands that aya does not offer in the form that is needed.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use aya_obj::generated::{
    BPF_F_ALLOW_MULTI, bpf_attach_type, bpf_attr, bpf_cmd, bpf_insn, bpf_prog_type,
};

/// # Safety
///
/// Each pointer that `fill` stores must be valid for what `command` does with it.
unsafe fn bpf(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<i32> {
    // SAFETY: the union holds only integers.
    let mut attr: bpf_attr = unsafe { std::mem::zeroed() };
    fill(&mut attr);
    // SAFETY: `attr` has the size given, and the caller vouches for its pointers.
    match unsafe { libc::syscall(libc::SYS_bpf, command, &mut attr, size_of::<bpf_attr>()) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}

fn raw(fd: BorrowedFd) -> u32 {
    fd.as_raw_fd().unsigned_abs()
}

pub fn load_btf(btf: &[u8]) -> io::Result<OwnedFd> {
    // SAFETY: the kernel reads `btf` within its length, and returns a new descriptor.
    unsafe {
        bpf(bpf_cmd::BPF_BTF_LOAD, |attr| {
            attr.__bindgen_anon_7.btf = btf.as_ptr() as u64;
            attr.__bindgen_anon_7.btf_size = btf.len() as u32;
        })
        .map(|fd| OwnedFd::from_raw_fd(fd))
    }
}

pub struct Program<'a> {
    pub name: &'a str,
    pub kind: bpf_prog_type,
    pub hook: bpf_attach_type,
    pub license: &'a CStr,
    pub instructions: &'a [bpf_insn],
}

/// The verifier writes to `log`, unless that is empty.
pub fn load_program(program: &Program, log: &mut [u8]) -> io::Result<OwnedFd> {
    // SAFETY: each pointer comes with its slice's length, and the result is a new descriptor.
    unsafe {
        bpf(bpf_cmd::BPF_PROG_LOAD, |attr| {
            let load = &mut attr.__bindgen_anon_3;
            load.prog_type = program.kind as u32;
            load.expected_attach_type = program.hook as u32;
            load.insns = program.instructions.as_ptr() as u64;
            load.insn_cnt = program.instructions.len() as u32;
            load.license = program.license.as_ptr() as u64;
            for (slot, byte) in load.prog_name[..15].iter_mut().zip(program.name.bytes()) {
                *slot = byte as _;
            }
            if !log.is_empty() {
                load.log_level = 1;
                load.log_buf = log.as_mut_ptr() as u64;
                load.log_size = log.len() as u32;
            }
        })
        .map(|fd| OwnedFd::from_raw_fd(fd))
    }
}

/// Attaches until the cgroup is removed. A link, which is what aya makes, would detach when this
/// process dies and leave the attempt the whole network. Without `BPF_F_ALLOW_MULTI`, Linux 6.1
/// lets an unprivileged user detach the program.
pub fn attach(program: BorrowedFd, cgroup: BorrowedFd, hook: bpf_attach_type) -> io::Result<()> {
    // SAFETY: this command takes no pointers.
    unsafe {
        bpf(bpf_cmd::BPF_PROG_ATTACH, |attr| {
            let attach = &mut attr.__bindgen_anon_5;
            attach.__bindgen_anon_1.target_fd = raw(cgroup);
            attach.attach_bpf_fd = raw(program);
            attach.attach_type = hook as u32;
            attach.attach_flags = BPF_F_ALLOW_MULTI;
        })
        .map(drop)
    }
}

/// Stores the contents of a data section.
pub fn fill(map: &aya::maps::MapData, value: &[u8]) -> io::Result<()> {
    let (fd, key) = (raw(std::os::fd::AsFd::as_fd(map.fd())), 0_u32);
    let info = map.info().map_err(io::Error::other)?;
    if (info.key_size(), info.value_size() as usize) != (4, value.len()) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    // SAFETY: the key and the value have the sizes that the map declares.
    unsafe {
        bpf(bpf_cmd::BPF_MAP_UPDATE_ELEM, |attr| {
            attr.__bindgen_anon_2.map_fd = fd;
            attr.__bindgen_anon_2.key = &raw const key as u64;
            attr.__bindgen_anon_2.__bindgen_anon_1.value = value.as_ptr() as u64;
        })
        .map(drop)
    }
}
