//! Keeping an attempt's record and work: begin, finish, reclaim, merge.
