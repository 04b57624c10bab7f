package sql

import (
	"context"
	"errors"
	"fmt"

	"github.com/trestle-mq/trestle/storage"
)

func (s *mysqlSession) inspect(ctx context.Context) error {
	if s.longestValue() < storage.MaxValueSize {
		return refusal{fmt.Errorf("its max_allowed_packet is %d bytes; raise it to 16M", s.maxPacket)}
	}
	settings, err := s.pairs(ctx, "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('wsrep_on', 'group_replication_single_primary_mode')")
	if err != nil {
		return err
	}
	if settings["wsrep_on"] == "ON" || settings["group_replication_single_primary_mode"] == "OFF" {
		return refusal{errors.New("it is a cluster with several primaries, which do not share locks; use a server with one primary")}
	}
	engines, err := s.pairs(ctx, `SELECT table_name, engine FROM information_schema.tables
		WHERE table_schema = DATABASE() AND table_name IN ('trestle_records', 'trestle_lease') AND engine <> 'InnoDB'`)
	if err != nil {
		return err
	}
	for table, engine := range engines {
		return refusal{fmt.Errorf("%s uses the engine %s; run ALTER TABLE %[1]s ENGINE = InnoDB", table, engine)}
	}
	return nil
}

func (s *mysqlSession) syncRisks(ctx context.Context) (risks []string, err error) {
	settings, err := s.pairs(ctx, `SHOW GLOBAL VARIABLES WHERE Variable_name IN
		('innodb_flush_log_at_trx_commit', 'innodb_flush_method', 'log_bin', 'sync_binlog')`)
	if err != nil {
		return nil, err
	}
	// MariaDB's 3 syncs more often than 1.
	flush := settings["innodb_flush_log_at_trx_commit"]
	if flush != "1" && flush != "3" {
		risks = append(risks, "innodb_flush_log_at_trx_commit is "+flush+"; set it to 1")
	}
	method := settings["innodb_flush_method"]
	if method == "nosync" || method == "littlesync" {
		risks = append(risks, "innodb_flush_method is "+method+"; leave it at its default")
	}
	// After a crash the server rolls back what its binary log lacks.
	if settings["log_bin"] == "ON" && settings["sync_binlog"] != "1" {
		risks = append(risks, "sync_binlog is "+settings["sync_binlog"]+"; set it to 1")
	}
	return risks, nil
}

func (s *mysqlSession) pairs(ctx context.Context, query string) (map[string]string, error) {
	rows, err := s.conn.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	pairs := map[string]string{}
	for rows.Next() {
		var name, value string
		if err := rows.Scan(&name, &value); err != nil {
			return nil, err
		}
		pairs[name] = value
	}
	return pairs, rows.Err()
}
