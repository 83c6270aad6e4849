//! Writes to the user's terminal, and knows where ams can put in bytes of its own.

use std::sync::{Arc, Mutex};

use rustix::io::Errno;

pub type Write = Box<dyn FnMut(&[u8]) -> Result<(), Errno> + Send>;

/// The way from the command's terminal to the user's.
pub struct TerminalWriter {
    write: Write,
    within: Within,
    /// For when the command has finished what it is `within`.
    waiting: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Within {
    Nothing,
    /// With so many bytes to go.
    Character(u32),
    Escape,
    ControlSequence,
    /// Such as a title or a link.
    Text,
}

impl Within {
    fn after(self, byte: u8) -> Self {
        match (self, byte) {
            (_, 0x1b) => Self::Escape,
            (_, 0x18 | 0x1a) | (Self::Text, 0x07) => Self::Nothing,
            (Self::Escape, b'[') => Self::ControlSequence,
            (Self::Escape, b']' | b'P' | b'X' | b'^' | b'_') => Self::Text,
            (Self::Text, _) | (Self::Escape, ..0x30) | (Self::ControlSequence, ..0x40) => self,
            (Self::Character(left @ 2..), 0x80..0xc0) => Self::Character(left - 1),
            (_, 0xc0..) => Self::Character(byte.leading_ones() - 1),
            _ => Self::Nothing,
        }
    }
}

impl TerminalWriter {
    pub fn new(write: Write) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self {
            write,
            within: Within::Nothing,
            waiting: Vec::new(),
        }))
    }

    pub fn pass(&mut self, bytes: &[u8]) -> Result<(), Errno> {
        self.within = bytes
            .iter()
            .fold(self.within, |within, byte| within.after(*byte));
        (self.write)(bytes)?;
        match self.within == Within::Nothing && !self.waiting.is_empty() {
            true => (self.write)(&std::mem::take(&mut self.waiting)),
            false => Ok(()),
        }
    }

    /// Writes `bytes` as soon as that splits no sequence or character of the command's.
    pub fn insert(&mut self, bytes: &[u8]) -> Result<(), Errno> {
        self.waiting.extend(bytes);
        self.pass(&[])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_put_into_a_sequence_or_a_character() {
        for whole in [
            "\x1b[38;5;1m",
            "\x1b]0;é\x07",
            "\x1bP+q\x1b\\",
            "\x1b(B",
            "日",
            "🙂",
        ] {
            let states = whole.bytes().scan(Within::Nothing, |within, byte| {
                *within = within.after(byte);
                Some(*within)
            });
            let first_gap = states
                .into_iter()
                .position(|within| within == Within::Nothing);
            assert_eq!(first_gap, Some(whole.len() - 1), "{whole:?}");
        }
    }
}
