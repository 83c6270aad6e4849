//! Loads the kernel programs.
//!
//! aya's own loader always parses the kernel's BTF and probes for features, which takes longer
//! than all the rest of a run. These programs need neither, so this uses aya's parts directly.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use anyhow::{Context, Result, anyhow, bail};
use aya::maps::MapData;
use aya_obj::btf::BtfFeatures;
use aya_obj::generated::{bpf_attach_type, bpf_insn, bpf_prog_type};
use aya_obj::{EbpfSectionKind, Object, ProgramSection};

use super::bpf;
use crate::util::parallel;

static OBJECT: &[u8] = aya::include_bytes_aligned!("programs.bpf.o");

pub struct Loaded {
    pub maps: HashMap<String, MapData>,
    pub programs: Vec<(OwnedFd, bpf_attach_type)>,
}

pub fn load(debug: bool) -> Result<Loaded> {
    let mut object = Object::parse(OBJECT)?;
    // Linux 6.1, the oldest that is supported, has all of these.
    let features = BtfFeatures::new(true, true, true, false, true, true, true, true);
    let btf = object.fixup_and_sanitize_btf(&features)?;
    let btf = bpf::load_btf(&btf.context("the object has no BTF")?.to_bytes()).map_err(explain)?;

    let mut definitions = std::mem::take(&mut object.maps);
    let mut maps = HashMap::new();
    for (name, definition) in &mut definitions {
        if name == "AYA_LOGS" && !debug {
            definition.set_max_entries(rustix::param::page_size() as u32);
        }
        let map = MapData::create(definition.clone(), name, Some(btf.as_fd()))?;
        if debug && definition.section_kind() == EbpfSectionKind::Rodata {
            bpf::fill(&map, definition.data())?;
        }
        maps.insert(name.clone(), map);
    }
    let text = object.functions.keys().map(|key| key.0).collect();
    let placed = definitions.iter().filter_map(|(name, definition)| {
        let fd = maps.get(name)?.fd().as_fd().as_raw_fd();
        Some((name.as_str(), fd, definition))
    });
    object.relocate_maps(placed, &text)?;
    object.relocate_calls(&text)?;

    // Verifying is most of a run's start, so threads share it, taking the longest first.
    let mut names: Vec<_> = object.programs.keys().collect();
    names.retain(|name| debug || !name.starts_with("debug_"));
    names.sort_by_key(|name| Reverse(instructions(&object, name).len()));
    let verified = parallel::map_each(&names, parallel::cores(), |name| {
        Ok((*name, verify(&object, name)?))
    });
    let mut programs = verified.into_iter().collect::<Result<Vec<_>>>()?;
    // Programs on one hook run in the order of attaching, and `debug_` sorts after `connect`.
    programs.sort_by_key(|(name, _)| *name);
    let programs = programs.into_iter().map(|(_, program)| program).collect();
    Ok(Loaded { maps, programs })
}

fn instructions<'a>(object: &'a Object, name: &str) -> &'a [bpf_insn] {
    let program = &object.programs[name];
    &object.functions[&(program.section_index, program.address)].instructions
}

fn verify(object: &Object, name: &str) -> Result<(OwnedFd, bpf_attach_type)> {
    let found = &object.programs[name];
    let (kind, hook) = match found.section {
        ProgramSection::CgroupSock { attach_type } => {
            (bpf_prog_type::BPF_PROG_TYPE_CGROUP_SOCK, attach_type.into())
        }
        ProgramSection::CgroupSockAddr { attach_type } => (
            bpf_prog_type::BPF_PROG_TYPE_CGROUP_SOCK_ADDR,
            attach_type.into(),
        ),
        ProgramSection::CgroupSkb {
            attach_type: Some(attach_type),
        } => (bpf_prog_type::BPF_PROG_TYPE_CGROUP_SKB, attach_type.into()),
        _ => bail!("{name} is not a cgroup program"),
    };
    let program = bpf::Program {
        name,
        kind,
        hook,
        license: &found.license,
        instructions: instructions(object, name),
    };
    let fd = bpf::load_program(&program, &mut []).map_err(|error| {
        // The log slows the verifier, so only a failure is run again with one.
        let mut log = vec![0; 4 << 20];
        let _ = bpf::load_program(&program, &mut log);
        let log = String::from_utf8_lossy(&log);
        let tail: Vec<_> = log.trim_end_matches('\0').lines().rev().take(4).collect();
        let tail: Vec<_> = tail.into_iter().rev().collect();
        explain(error).context(format!("the kernel refused {name} [{}]", tail.join(" | ")))
    })?;
    Ok((fd, hook))
}

fn explain(error: io::Error) -> anyhow::Error {
    match error.raw_os_error() {
        Some(libc::EPERM) => anyhow!(
            "eBPF is not permitted here: the enforcer needs CAP_BPF and CAP_NET_ADMIN. \
             In a container, mount the socket of `ams serve` instead"
        ),
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM) => error.into(),
        _ => anyhow!("{error}: ams needs Linux 6.1 or later, with CONFIG_CGROUP_BPF"),
    }
}
