//! Statements that define, empty or drop tables. Each is a change of the table it names.

use sqlparser::ast::{
    AlterColumnOperation, AlterTableOperation as Alter, CascadeOption, ColumnOption, CommentObject,
    CreateTable, CreateTableLikeKind, CreateTableOptions, DataType, DropBehavior, ObjectName,
    ObjectType, RenameTableNameKind, SqlOption, Statement, TableConstraint,
};

use super::walk::Walk;
use super::{Dialect, Table, is_among};

/// Other options can point a table at files, servers or other tables.
const PLAIN_OPTIONS: [&str; 10] = [
    "auto_increment",
    "character set",
    "charset",
    "collate",
    "default character set",
    "default charset",
    "default collate",
    "fillfactor",
    "key_block_size",
    "row_format",
];
const PLAIN_ENGINES: [&str; 4] = ["innodb", "myisam", "memory", "aria"];

impl Walk<'_> {
    pub fn definition(&mut self, statement: &Statement) {
        match statement {
            Statement::CreateTable(create) => self.create_table(create),
            Statement::AlterTable(alter) => {
                self.change(&alter.name);
                alter.operations.iter().for_each(|operation| self.alter(&alter.name, operation));
                if alter.location.is_some() || alter.table_type.is_some() {
                    self.unsupported_statement();
                }
            }
            Statement::CreateIndex(index) => {
                self.change(&self.indexed_table(index.name.as_ref(), &index.table_name));
                index.alter_options.iter().for_each(|option| self.alter(&index.table_name, option));
            }
            Statement::CreateView(view) => {
                self.change(&view.name);
                self.unsupported("a view, through which its tables can be read and changed,");
            }
            Statement::RefreshMaterializedView(refresh) => self.change(&refresh.name),
            Statement::RenameTable(renames) => {
                renames.iter().for_each(|rename| self.rename(&rename.old_name, &rename.new_name));
            }
            Statement::Truncate(truncate) => {
                truncate.table_names.iter().for_each(|target| self.change(&target.name));
                self.cascade(truncate.cascade == Some(CascadeOption::Cascade));
            }
            Statement::Drop { object_type, names, cascade, table, .. } => {
                match (object_type, table) {
                    (ObjectType::Table | ObjectType::View | ObjectType::MaterializedView, None) => {
                        names.iter().for_each(|name| self.change(name));
                    }
                    (ObjectType::Index, Some(table)) => self.change(table),
                    _ => self.unsupported_statement(),
                }
                self.cascade(*cascade);
            }
            Statement::Comment { object_type: CommentObject::Table, object_name, .. } => {
                self.change(object_name);
            }
            Statement::Comment { object_type: CommentObject::Column, object_name, .. } => {
                self.change(&leading(object_name));
            }
            _ => self.unsupported_statement(),
        }
    }

    fn create_table(&mut self, create: &CreateTable) {
        let name = &create.name;
        self.change(name);
        for column in &create.columns {
            self.column(name, column.options.iter().map(|option| &option.option));
            // sqlparser can take `LIKE t` for a column named `like` of type `t`.
            if column.name.quote_style.is_none() && is_among(&column.name.value, "like") {
                match &column.data_type {
                    DataType::Custom(other, _) => self.read(other),
                    _ => self.unsupported("LIKE with a table named as a type"),
                }
            }
        }
        create.constraints.iter().for_each(|constraint| self.constraint(name, constraint));
        if let Some(CreateTableLikeKind::Plain(like) | CreateTableLikeKind::Parenthesized(like)) =
            &create.like
        {
            self.read(&like.name);
        }
        for parent in create.inherits.iter().flatten().chain(&create.partition_of) {
            self.change(parent);
            self.unsupported("sharing rows with a parent table");
        }
        let plain_options = match &create.table_options {
            CreateTableOptions::None => true,
            CreateTableOptions::With(options) | CreateTableOptions::Plain(options) => {
                options.iter().all(is_plain)
            }
            _ => false,
        };
        if !plain_options
            || create.external
            || create.clone.is_some()
            || create.location.is_some()
            || create.hive_formats.is_some()
        {
            self.unsupported("a storage option of CREATE TABLE");
        }
    }

    fn alter(&mut self, table: &ObjectName, operation: &Alter) {
        match operation {
            Alter::AddColumn { column_def, .. } => {
                self.column(table, column_def.options.iter().map(|option| &option.option));
            }
            Alter::ChangeColumn { options, .. } | Alter::ModifyColumn { options, .. } => {
                self.column(table, options.iter());
            }
            Alter::AddConstraint { constraint, .. } => self.constraint(table, constraint),
            Alter::DropColumn { drop_behavior, .. }
            | Alter::DropConstraint { drop_behavior, .. }
            | Alter::DropForeignKey { drop_behavior, .. }
            | Alter::DropPrimaryKey { drop_behavior } => {
                self.cascade(*drop_behavior == Some(DropBehavior::Cascade));
            }
            Alter::RenameTable {
                table_name: RenameTableNameKind::As(new) | RenameTableNameKind::To(new),
            } => match self.dialect {
                Dialect::Mysql => self.rename(table, new),
                _ => self.rename(table, &beside(table, new)),
            },
            Alter::AlterColumn { op: AlterColumnOperation::GenericOptions { .. }, .. } => {
                self.unsupported("setting a foreign column's options");
            }
            Alter::AlterColumn { .. }
            | Alter::RenameColumn { .. }
            | Alter::RenameConstraint { .. }
            | Alter::ValidateConstraint { .. }
            | Alter::DropIndex { .. }
            | Alter::AutoIncrement { .. }
            | Alter::Algorithm { .. }
            | Alter::Lock { .. } => {}
            _ => self.unsupported("ALTER TABLE on anything but columns, constraints and names"),
        }
    }

    /// The rows become readable under the new name, so the old one is read too.
    fn rename(&mut self, old: &ObjectName, new: &ObjectName) {
        self.read(old);
        self.change(old);
        self.change(new);
    }

    fn column<'a>(&mut self, table: &ObjectName, options: impl Iterator<Item = &'a ColumnOption>) {
        for option in options {
            if let ColumnOption::ForeignKey(key) = option {
                self.reference(table, &key.foreign_table);
            }
        }
    }

    fn constraint(&mut self, table: &ObjectName, constraint: &TableConstraint) {
        if let TableConstraint::ForeignKey(key) = constraint {
            self.reference(table, &key.foreign_table);
        }
    }

    /// A foreign key reveals which values the other table holds.
    fn reference(&mut self, table: &ObjectName, other: &ObjectName) {
        let other = match self.dialect {
            Dialect::Postgres => other.clone(),
            Dialect::Mysql | Dialect::Sqlite => beside(table, other),
        };
        if Table::from_name(table, self.dialect) != Table::from_name(&other, self.dialect) {
            self.read(&other);
        }
    }

    /// SQLite puts the schema on the index's name.
    fn indexed_table(&self, index: Option<&ObjectName>, table: &ObjectName) -> ObjectName {
        match index {
            Some(index) if self.dialect == Dialect::Sqlite => beside(index, table),
            _ => table.clone(),
        }
    }

    fn cascade(&mut self, cascades: bool) {
        if cascades {
            self.found.unknown("CASCADE reaches tables that the SQL does not name; name each one");
        }
    }
}

fn leading(name: &ObjectName) -> ObjectName {
    ObjectName(name.0.split_last().map_or_else(Vec::new, |(_, leading)| leading.to_vec()))
}

/// `name` in the schema of `neighbour`, unless it has its own.
fn beside(neighbour: &ObjectName, name: &ObjectName) -> ObjectName {
    if name.0.len() > 1 {
        return name.clone();
    }
    ObjectName([leading(neighbour).0, name.0.clone()].concat())
}

fn is_plain(option: &SqlOption) -> bool {
    match option {
        SqlOption::Comment(_) => true,
        SqlOption::KeyValue { key, .. } => {
            PLAIN_OPTIONS.contains(&key.to_string().to_ascii_lowercase().as_str())
        }
        SqlOption::NamedParenthesizedList(list) => {
            let engine = list.name.as_ref().map(|name| name.value.to_ascii_lowercase());
            list.key.value.eq_ignore_ascii_case("engine")
                && list.values.is_empty()
                && engine.is_some_and(|engine| PLAIN_ENGINES.contains(&engine.as_str()))
        }
        _ => false,
    }
}
