//! The async runtime.

/// One thread does all the waiting, and is the parent of every confined child.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
