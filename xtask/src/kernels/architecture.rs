//! The processors that a guest can have.

use crate::needs::{Need, need};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Architecture {
    /// The guest runs this machine's own programs
    Amd64,
    /// ams is cross-compiled, and the guest's other programs come from Debian's packages
    Arm64,
}

impl Architecture {
    /// As Debian calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// QEMU's program, and the options that choose the machine.
    pub fn emulator(self) -> &'static str {
        match self {
            Self::Amd64 => "qemu-system-x86_64 -cpu qemu64",
            // Not `max`: emulating its pointer authentication is very slow.
            Self::Arm64 => "qemu-system-aarch64 -machine virt -cpu neoverse-n1",
        }
    }

    pub fn console(self) -> &'static str {
        match self {
            Self::Amd64 => "ttyS0",
            Self::Arm64 => "ttyAMA0",
        }
    }

    pub fn needs(self) -> &'static [Need] {
        match self {
            Self::Amd64 => AMD64,
            Self::Arm64 => ARM64,
        }
    }
}

const AMD64: &[Need] = &[need(
    "qemu-system-x86",
    "qemu-system-x86_64 with 9p",
    "qemu-system-x86_64 -device help | grep virtio-9p-pci",
)];

const ARM64: &[Need] = &[
    need(
        "qemu-system-arm",
        "qemu-system-aarch64 with 9p",
        "qemu-system-aarch64 -machine virt -device help | grep virtio-9p-pci",
    ),
    need(
        "gcc-aarch64-linux-gnu",
        "a C compiler and strip for arm64",
        "aarch64-linux-gnu-gcc --version; aarch64-linux-gnu-strip --version",
    ),
    need(
        "libc6-dev-arm64-cross",
        "a glibc for arm64 to link against",
        "echo 'int main(void) {}' > main.c; aarch64-linux-gnu-gcc main.c",
    ),
];
