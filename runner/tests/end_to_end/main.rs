//! The runner as users meet it, on real labs with the real kernel. The first run builds both.

mod accounts;
mod blame;
mod clock;
mod devices;
mod distributions;
mod faults;
mod fill;
mod guest;
mod guest_kernels;
mod huge_pages;
mod kept;
mod kernel;
mod lab;
mod labs;
mod manual;
mod modules;
mod nested;
mod own;
mod paper;
mod policies;
mod privacy;
mod runs;
mod server;
mod studies;
mod traps;
mod upgrade;
