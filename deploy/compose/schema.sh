#!/bin/sh
# Creates Temporal's two databases, or brings them up to this image's version. It runs at every start.
set -eu

migrate() {
  tool="temporal-sql-tool --plugin postgres12 --ep ${SQL_HOST:-postgres} -p 5432 -u temporal --db $1"
  $tool create
  $tool setup-schema -v 0.0
  $tool update-schema -d "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

migrate temporal temporal
migrate temporal_visibility visibility
