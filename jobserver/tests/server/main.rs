//! `expjobserver` and `j`, as programs.

mod access;
mod commands;
mod crashes;
mod failures;
mod notifications;
mod server;
mod stat;
mod storage;
