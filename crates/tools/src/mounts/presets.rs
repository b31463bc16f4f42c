//! The engines that reprove knows by name, with the tools of each that only read.

/// How to learn what an engine is looking at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Identify {
    IdaDatabase,
    AttachedProcess,
    /// It sees only the files that calls name.
    NamedFiles,
}

pub(super) struct Preset {
    pub name: &'static str,
    pub url: Option<&'static str>,
    pub command: &'static [&'static str],
    /// What its command needs of the user's environment to find its engine.
    pub variables: &'static [&'static str],
    /// The one tool that every agent starts with.
    pub status: &'static str,
    /// The others that can be turned on, between white space.
    pub reading: &'static str,
    pub identify: Identify,
    /// What to do when it does not answer.
    pub hint: &'static str,
}

pub(super) const PRESETS: [Preset; 3] = [
    Preset {
        name: "cheat-engine",
        url: None,
        command: &[],
        variables: &[],
        status: "ping",
        reading: "analyze_function aob_scan aob_scan_module checksum_memory disassemble dissect_structure \
            enum_memory_regions_full enum_modules find_call_references find_function_boundaries find_references \
            get_address_info get_instruction_info get_memory_regions get_process_info get_rtti_classname \
            get_scan_results get_symbol_address get_thread_list next_scan read_integer read_memory read_pointer \
            read_pointer_chain read_string scan_all search_string",
        identify: Identify::AttachedProcess,
        hint: "load the bridge's Lua script in Cheat Engine and attach to a process; name the bridge's server with \
               `reprove mount add cheat-engine -- python /PATH/TO/mcp_cheatengine.py`",
    },
    Preset {
        name: "ida",
        url: Some("http://127.0.0.1:13337/mcp"),
        command: &[],
        variables: &["IDADIR", "IDAUSR"],
        status: "server_health",
        reading: "analyze_batch analyze_component analyze_function basic_blocks callees callgraph decompile disasm \
            entity_query export_funcs find find_bytes find_regex func_profile func_query get_bytes get_global_value \
            get_int get_string imports imports_query insn_query int_convert list_funcs list_globals lookup_funcs \
            read_struct stack_frame trace_data_flow type_query xref_query xrefs_to xrefs_to_field",
        identify: Identify::IdaDatabase,
        hint: "open a database in IDA with the ida-pro-mcp plugin installed. A second IDA takes the next port: \
               `reprove mount add ida --url http://127.0.0.1:13338/mcp`. With no window: \
               `reprove mount add ida -- idalib-mcp --stdio ./FILE`",
    },
    Preset {
        name: "rea",
        url: None,
        command: &["rea", "mcp"],
        variables: &[
            "GHIDRA_INSTALL_DIR",
            "JAVA_HOME",
            "HOPPER_LAUNCHER_PATH",
            "REA_ANALYSIS_PROVIDER",
            "REA_ILSPY_CMD_PATH",
        ],
        status: "binary_session",
        reading: "address_name analyze_function analyze_javascript_application batch_decompile binary_overview \
            find_xrefs_to_name get_call_graph inspect_artifact inspect_managed_artifact inspect_managed_members \
            inspect_managed_native_boundaries inventory_artifact list_names list_procedures list_segments \
            list_strings open_binary procedure_address procedure_assembly procedure_callees procedure_callers \
            procedure_info procedure_pseudo_code procedure_references read_bytes read_function_instructions \
            search_bytes search_procedures search_strings trace_application_feature trace_call_path trace_feature xrefs",
        identify: Identify::NamedFiles,
        hint: "install REA (`npm install --global rea-agents`), or name its program with \
               `reprove mount add rea -- /PATH/TO/rea mcp`. For its Ghidra tools, set GHIDRA_INSTALL_DIR",
    },
];

impl Preset {
    pub fn tools(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.status).chain(self.reading.split_whitespace())
    }
}
