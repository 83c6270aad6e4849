fn main() -> std::process::ExitCode {
    ams::cli::main()
}
