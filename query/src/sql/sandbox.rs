//! A database in memory, from which no statement can reach a file.

use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::{Connection, Result};

/// What SQLite may hold in sorts and temporary tables, so that a careless query fails before the machine does.
pub(super) const MOST_MIB: u64 = 640;

/// The pragmas that only describe.
const PRAGMAS: [&str; 6] = ["table_info", "table_xinfo", "table_list", "function_list", "index_list", "index_info"];

pub(super) fn open(spill: bool) -> Result<Connection> {
    let connection = Connection::open_in_memory()?;
    connection.pragma_update(None, "temp_store", if spill { "file" } else { "memory" })?;
    connection.pragma_update_and_check(None, "hard_heap_limit", (MOST_MIB << 20) as i64, |_| Ok(()))?;
    // `VACUUM INTO` attaches its target, so this stops it too.
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    // Else a misspelt column in double quotes is a string, and an assertion about it passes.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.authorizer(Some(authorize));
    Ok(connection)
}

fn authorize(context: AuthContext) -> Authorization {
    let is_allowed = match context.action {
        AuthAction::Attach { .. } | AuthAction::Detach { .. } | AuthAction::Unknown { .. } => false,
        AuthAction::Pragma { pragma_name, .. } => PRAGMAS.iter().any(|it| it.eq_ignore_ascii_case(pragma_name)),
        AuthAction::Function { function_name } => !matches!(function_name, "load_extension" | "fts3_tokenizer"),
        _ => true,
    };
    if is_allowed { Authorization::Allow } else { Authorization::Deny }
}
