//! `expjobserver` and `j`, as programs.

mod access;
mod cluster;
mod commands;
mod crashes;
mod failures;
mod labs;
mod notifications;
mod server;
mod slurm;
mod stat;
mod storage;
