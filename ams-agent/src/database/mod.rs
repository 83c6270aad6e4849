//! Disposable database forks, and the gate in front of them.
