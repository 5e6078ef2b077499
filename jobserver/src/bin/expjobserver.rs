fn main() -> std::process::ExitCode {
    jobserver::server::main()
}
