fn main() -> std::process::ExitCode {
    jobserver::client::main()
}
