//! Archives, JavaScript, .NET, Android, JVM and WebAssembly.
