//! Disposable worktrees.
