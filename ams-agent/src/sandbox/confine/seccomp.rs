//! System calls that would lead around the filter or Landlock.

use std::collections::BTreeMap;

use anyhow::Result;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use super::landlock::Abi;

/// What the kernel and the namespaces leave for seccomp to do.
pub struct Gaps<'a> {
    pub abi: Abi,
    pub has_view: bool,
    pub refuse_unix_sockets: bool,
    /// It may accept connections on a unix socket, and have no other network.
    pub only_listens: bool,
    /// The processes of ams, and their groups as negative numbers.
    pub spared: &'a [i32],
}

/// An argument's number, and how its low 32 bits compare with a value.
type Condition = (u8, SeccompCmpOp, i32);

#[derive(Default)]
struct Refusals(BTreeMap<i64, Vec<SeccompRule>>);

impl Refusals {
    fn always(&mut self, call: i64) {
        self.0.insert(call, Vec::new());
    }

    fn when(&mut self, call: i64, all: &[Condition]) -> Result<()> {
        self.when_wide(call, all, None)
    }

    fn when_wide(
        &mut self,
        call: i64,
        all: &[Condition],
        wide: Option<SeccompCondition>,
    ) -> Result<()> {
        let narrow = all.iter().map(|(argument, comparison, value)| {
            let value = value.cast_unsigned().into();
            SeccompCondition::new(
                *argument,
                SeccompCmpArgLen::Dword,
                comparison.clone(),
                value,
            )
        });
        let conditions = narrow.chain(wide.map(Ok)).collect::<Result<_, _>>()?;
        self.0
            .entry(call)
            .or_default()
            .push(SeccompRule::new(conditions)?);
        Ok(())
    }
}

/// A program of another architecture, such as a 32-bit one, is killed: its calls have other numbers.
pub fn plan(gaps: &Gaps) -> Result<BpfProgram> {
    let mut refuse = Refusals::default();
    sockets(&mut refuse, gaps)?;
    // Both push input into a terminal, for the caller's shell to run.
    for request in [libc::TIOCSTI, libc::TIOCLINUX] {
        refuse.when(libc::SYS_ioctl, &[(1, Eq, request as i32)])?;
    }
    // A small enough limit would keep the supervisor from saving the work.
    let sets_a_limit = SeccompCondition::new(2, SeccompCmpArgLen::Qword, Ne, 0)?;
    refuse.when_wide(libc::SYS_prlimit64, &[(0, Ne, 0)], Some(sets_a_limit))?;
    refuse.always(libc::SYS_bpf);
    // A group or a user may have processes outside. `scheduling` judges a single process.
    const IOPRIO_WHO_PROCESS: i32 = 1;
    refuse.when(libc::SYS_setpriority, &[(0, Ne, libc::PRIO_PROCESS as i32)])?;
    refuse.when(libc::SYS_ioprio_set, &[(0, Ne, IOPRIO_WHO_PROCESS)])?;

    let mut absent = vec![
        // `CLONE_INTO_CGROUP` leaves the cgroup, and seccomp cannot see this call's flags.
        libc::SYS_clone3,
        // Its operations are no system calls, so they would pass this filter.
        libc::SYS_io_uring_setup,
        // The caller's keyrings hold credentials.
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
    ];
    if gaps.abi < Abi::SCOPES {
        signals(&mut refuse, gaps.spared)?;
        absent.push(libc::SYS_pidfd_send_signal);
    }
    if gaps.abi < Abi::TRUNCATE && !gaps.has_view {
        truncation(&mut refuse)?;
        absent.push(libc::SYS_openat2);
    }
    let (otherwise, refused) = (
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
    );
    let filter = SeccompFilter::new(
        refuse.0,
        otherwise,
        refused,
        std::env::consts::ARCH.try_into()?,
    )?;
    let mut program = answer_absent(&absent);
    program.extend(BpfProgram::try_from(filter)?);
    Ok(program)
}

fn sockets(refuse: &mut Refusals, gaps: &Gaps) -> Result<()> {
    // The cgroup's programs see IPv4 and IPv6 only: not packet sockets, vsock or the rest.
    let known = [
        libc::AF_UNIX,
        libc::AF_INET,
        libc::AF_INET6,
        libc::AF_NETLINK,
    ];
    refuse.when(libc::SYS_socket, &known.map(|family| (0, Ne, family)))?;
    let between_processes = [(0, Eq, libc::AF_NETLINK), (2, Eq, libc::NETLINK_USERSOCK)];
    refuse.when(libc::SYS_socket, &between_processes)?;
    refuse.when(libc::SYS_socketpair, &[(0, Ne, libc::AF_UNIX)])?;
    if gaps.only_listens {
        refuse.always(libc::SYS_connect);
        refuse.when(libc::SYS_socket, &[(0, Ne, libc::AF_UNIX)])?;
    } else if gaps.refuse_unix_sockets {
        refuse.when(libc::SYS_socket, &[(0, Eq, libc::AF_UNIX)])?;
    }
    if gaps.only_listens || gaps.refuse_unix_sockets {
        // One of a datagram pair can still send to any path. `SOCK_RAW` means datagrams too.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            for call in [libc::SYS_socket, libc::SYS_socketpair] {
                refuse.when(call, &[(0, Eq, libc::AF_UNIX), (1, MaskedEq(0xf), kind)])?;
            }
        }
    }
    Ok(())
}

fn signals(refuse: &mut Refusals, spared: &[i32]) -> Result<()> {
    const EVERYONE: i32 = -1;
    for target in spared.iter().copied().chain([EVERYONE]) {
        for call in [
            libc::SYS_kill,
            libc::SYS_tkill,
            libc::SYS_tgkill,
            libc::SYS_rt_sigqueueinfo,
            libc::SYS_rt_tgsigqueueinfo,
        ] {
            refuse.when(call, &[(0, Eq, target)])?;
        }
        refuse.when(libc::SYS_fcntl, &[(1, Eq, libc::F_SETOWN), (2, Eq, target)])?;
        // From inside a group, `kill(0)` would reach it.
        refuse.when(libc::SYS_setpgid, &[(1, Eq, target)])?;
    }
    Ok(())
}

fn truncation(refuse: &mut Refusals) -> Result<()> {
    refuse.always(libc::SYS_truncate);
    // Landlock checks only for reading here, and the kernel truncates all the same.
    let mask = MaskedEq((libc::O_ACCMODE | libc::O_TRUNC) as u64);
    for flags in [
        libc::O_RDONLY | libc::O_TRUNC,
        libc::O_ACCMODE | libc::O_TRUNC,
    ] {
        refuse.when(libc::SYS_openat, &[(2, mask.clone(), flags)])?;
        #[cfg(target_arch = "x86_64")]
        refuse.when(libc::SYS_open, &[(1, mask.clone(), flags)])?;
    }
    Ok(())
}

/// Instructions that answer ENOSYS, on which programs fall back to an older call. seccompiler has
/// one answer to a filter, and does not know that x32 calls share x86-64's architecture mark.
fn answer_absent(calls: &[i64]) -> BpfProgram {
    const X32_BIT: u32 = 0x4000_0000;
    let instruction = |code: u32, k: u32, jf: u8| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let tests = calls.iter().map(|call| (libc::BPF_JEQ, *call as u32));
    let mut program = vec![instruction(
        libc::BPF_LD | libc::BPF_W | libc::BPF_ABS,
        0,
        0,
    )];
    for (comparison, value) in tests.chain([(libc::BPF_JGE, X32_BIT)]) {
        program.push(instruction(libc::BPF_JMP | comparison, value, 1));
        program.push(instruction(
            libc::BPF_RET,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
            0,
        ));
    }
    program
}
