fn main() -> std::process::ExitCode {
    pi_bg::main()
}
