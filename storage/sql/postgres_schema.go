package sql

import (
	"context"
	stdsql "database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// postgresSchemas lists the schemas in which the user has Trestle's tables, in the order of the search path.
const postgresSchemas = `SELECT nspname, nspname = ANY (current_schemas(false)) FROM pg_namespace
	WHERE oid IN (SELECT relnamespace FROM pg_class
		WHERE relname IN ('trestle_lease', 'trestle_records') AND relpersistence <> 't'
		AND (has_table_privilege(oid, 'UPDATE') OR pg_has_role(relowner, 'USAGE')))
	ORDER BY array_position(current_schemas(false), nspname), nspname`

// findSchema looks for the gateway's tables before it goes by the search path. The path's first schema
// changes when somebody creates one under the user's name, and members would then form two groups.
func (s postgresSession) findSchema(ctx context.Context, gateway string) (string, error) {
	if err := s.exec(ctx, "RESET search_path"); err != nil {
		return "", err
	}
	onPath, elsewhere, err := s.listSchemas(ctx)
	if err != nil {
		return "", err
	}
	found, err := s.schemasOf(ctx, gateway, onPath)
	if err == nil && len(found) == 0 && !s.pathInURL {
		found, err = s.schemasOf(ctx, gateway, elsewhere)
	}
	var schema string
	switch {
	case err != nil:
	case len(found) > 1:
		err = refusal{fmt.Errorf("the schemas %s each have tables of the gateway %q; add search_path=SCHEMA to the URL on every member to choose one",
			strings.Join(found, " and "), gateway)}
	case len(found) == 1:
		schema = found[0]
	case len(onPath) > 0:
		schema = onPath[0] // these tables are half made or another gateway's, which checkSchema finds out
	default:
		schema, err = s.currentSchema(ctx)
	}
	if err != nil {
		return "", err
	}
	return schema, s.useSchema(ctx, schema)
}

func (s postgresSession) listSchemas(ctx context.Context) (onPath, elsewhere []string, err error) {
	var schema string
	var isOnPath bool
	rows, _ := s.conn.Query(ctx, postgresSchemas) // ForEachRow returns the error too
	_, err = pgx.ForEachRow(rows, []any{&schema, &isOnPath}, func() error {
		if isOnPath {
			onPath = append(onPath, schema)
		} else {
			elsewhere = append(elsewhere, schema)
		}
		return nil
	})
	return onPath, elsewhere, err
}

// schemasOf returns those of the schemas whose lease row has the gateway's name. A row
// with no name counts too, since it is a newer release's and may well be this gateway's.
func (s postgresSession) schemasOf(ctx context.Context, gateway string, schemas []string) ([]string, error) {
	var found []string
	for _, schema := range schemas {
		table := pgx.Identifier{schema, "trestle_lease"}.Sanitize()
		var matches bool
		err := s.row(ctx, "SELECT coalesce(to_jsonb(lease) ->> 'name' = $1, true) FROM "+table+" AS lease WHERE id = 1", gateway).Scan(&matches)
		if err != nil && !errors.Is(err, stdsql.ErrNoRows) && classifyPostgres(err) != faultNoTable {
			return nil, err
		}
		if matches {
			found = append(found, schema)
		}
	}
	return found, nil
}

func (s postgresSession) currentSchema(ctx context.Context) (string, error) {
	var schema *string
	if err := s.row(ctx, "SELECT current_schema()").Scan(&schema); err != nil {
		return "", err
	}
	if schema == nil {
		return "", &pgconn.PgError{Code: "42501", Message: "the user may use no schema on its search_path"}
	}
	return *schema, nil
}

func (s postgresSession) useSchema(ctx context.Context, schema string) error {
	return s.exec(ctx, "SELECT set_config('search_path', quote_ident($1), false)", schema)
}

// setsSearchPath reports whether a connection's parameters name the schemas to use.
func setsSearchPath(parameters map[string]string) bool {
	options := strings.ReplaceAll(strings.ToLower(parameters["options"]), "-", "_")
	return parameters["search_path"] != "" || strings.Contains(options, "search_path=")
}
