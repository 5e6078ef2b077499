//! The workstation's side of 0sim: it prepares hosts, starts experiments and fetches results.

pub mod bench;
mod cbmm_tools;
pub mod cli;
pub mod demo;
pub mod error;
mod examples;
pub mod exp;
pub mod harness;
pub mod kernel;
pub mod lab;
pub mod manual;
pub mod manual_pages;
pub mod plot;
mod profile;
pub mod programs;
pub mod remote;
pub mod reproduce;
pub mod run;
pub mod setup;
pub mod study;
pub mod ui;
pub mod wait;
pub mod workstation;
