mod counting;
mod faults;
mod scheduling;
mod sums;
mod threads;
