//! The `echolith` binary.

fn main() -> std::process::ExitCode {
    echolith::main(std::env::args_os().collect(), None).into()
}
