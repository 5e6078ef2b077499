//! The workstation's side of 0sim: it prepares hosts, starts experiments and fetches results.
//!
//! A run is a value. [`exp`] turns an experiment's arguments into a [`spec::RunSpec`], [`studies`]
//! make many of those, and [`exec`] performs one. Each module uses only those listed after it.

pub mod cli;

mod studies;

pub mod exp;

mod exec;

mod spec;

pub mod setup;

pub mod target;

pub mod lab;

pub mod kernel;

pub mod remote;

mod versioned;

mod results;

pub mod workstation;

pub mod programs;

mod parse;

pub mod wait;

pub mod ui;

pub mod error;
