//! What the fuzz targets share.

use std::fmt::Debug;

use ams::gateway::parse::Parsed;

/// A few places at which to cut `bytes`. They depend on every byte, so the fuzzer varies them.
pub fn cuts(bytes: &[u8]) -> [usize; 3] {
    let mix = |hash: usize, byte: &u8| hash.wrapping_mul(31).wrapping_add(usize::from(*byte));
    let hash = bytes.iter().fold(7, mix);
    let mut cuts = [hash, hash >> 16, hash >> 32].map(|n| n % (bytes.len() + 1));
    cuts.sort_unstable();
    cuts
}

/// However the bytes arrive, a part of them asks for more, or gives the answer of the whole.
pub fn same_however_cut<T: Debug + PartialEq>(
    bytes: &[u8],
    parse: impl Fn(&[u8]) -> Parsed<T>,
) -> Option<T> {
    let whole = parse(bytes);
    for cut in cuts(bytes) {
        match parse(&bytes[..cut]) {
            Ok(None) => {}
            // The wording of a refusal may depend on how much has arrived.
            Err(_) => assert!(whole.is_err(), "refused at {cut}, but then {whole:?}"),
            early => assert_eq!(early, whole, "cut at {cut}"),
        }
    }
    whole.ok().flatten()
}
