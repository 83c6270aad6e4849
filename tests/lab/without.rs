//! A machine that refuses namespaces, as a container does.

/// Runs `work` on a thread where `unshare` of a mount namespace fails, as under Docker's profile.
pub fn without_namespaces(work: impl FnOnce() + Send) {
    failing_unshare(libc::EPERM, work);
}

#[allow(unsafe_code)]
pub fn failing_unshare(error: i32, work: impl FnOnce() + Send) {
    let instruction = |code: u32, k: u32, jf| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let load = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
    let filtered = || {
        let mut filter = [
            instruction(load, 0, 0),
            instruction(libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_unshare as u32, 3),
            instruction(load, 16, 0),
            instruction(libc::BPF_JMP | libc::BPF_JSET, libc::CLONE_NEWNS as u32, 1),
            instruction(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | error as u32, 0),
            instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        ];
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        };
        // SAFETY: `program` describes `filter`. Root needs no no_new_privs, which would stop sudo.
        let set = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) };
        assert_eq!(set, 0);
        work();
    };
    if let Err(panic) = std::thread::scope(|scope| scope.spawn(filtered).join()) {
        std::panic::resume_unwind(panic);
    }
}
