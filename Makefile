PYTHON ?= $(if $(shell command -v python3.11),python3.11,python3)
VENV ?= .venv
BIN := $(VENV)/bin
DLT := dlt[parquet,filesystem,postgres,deltalake,pyiceberg,duckdb]==1.31.*
DLT_VENV := $(VENV)/dlt
OLDEST_VENV := $(VENV)/oldest
SNOWFLAKE_VENV := $(VENV)/snowflake
MYSQL8 := $(VENV)/mysql8
# The files left out are the slowest.
CORE_TESTS := tests/engine tests/hooks tests/operators tests/cli \
	tests/e2e/test_teams.py::test_only_the_first_team_spends_a_global_single_use_token \
	--deselect tests/engine/auth/test_custom.py::test_mapped_tasks_each_sign_in \
	tests/test_airflow_internals.py \
	tests/test_packaging.py tests/test_run_context.py tests/test_stored_formats.py tests/test_timetables.py \
	--ignore-glob '*/test_append.py' --ignore-glob '*/test_lifetime.py' --ignore tests/engine/preview --ignore tests/engine/discovery \
	--ignore-glob '*/test_real_*.py' --ignore tests/cli/test_authorize.py --ignore tests/engine/destinations/lake
CORE_STORES := not mariadb and not s3 and not (postgres and not test_columns)
CORE_STORES += and not mysql8 and not duckdb and not delta and not iceberg
# fakesnow takes most of a second for a load. ARGS='--every-store tests' runs all that there is for it.
SNOWFLAKE_TESTS := tests/engine/destinations/sql/test_snowflake.py tests/engine/destinations/sql/test_columns.py \
	tests/test_example_dags.py tests/engine/load/test_history.py
ARGS ?=
WORKERS ?= 2

# uv is many times faster, but does not read pip's settings. Where only those reach an index, pip takes over.
install = $(BIN)/uv pip install --quiet --python $(1)/bin/python $(2) || $(BIN)/python -m pip --python $(1)/bin/python install --quiet $(2)
new_venv = $(BIN)/python -m venv --clear --without-pip
install_extra = $(call install,$(VENV),--constraint constraints.txt --editable '.[$(1)]')
compile = $(BIN)/uv pip compile --quiet --python-version 3.11 --no-annotate --no-header pyproject.toml
lower_bounds = sed -n '/^dependencies/,/^]/s/^ *"\(.*\)>=\([^,"]*\).*/\1==\2/p' pyproject.toml

# uv installs no bytecode, and without any each start of Airflow takes several times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo tutorial test test-every-store test-oldest lint bench fuzz faults constraints mariadb-driver
.PHONY: test-snowflake test-wheel mysql8 couchdb pygeoapi clickhouse

demo: $(VENV)/.has-demo
	$(BIN)/python -m tests.demo

tutorial: $(VENV)/.has-demo
	$(BIN)/python -m tests.docs.playground $(ARGS)

test: $(VENV)/.has-test mariadb-driver pygeoapi clickhouse
	$(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadgroup $(ARGS)

# Slow stores run only a share of the tests in `test`. See tests/support/shares.py.
test-every-store:
	$(MAKE) test ARGS='--every-store $(ARGS)'

# These try the project's own rules, through the same library calls as the files that stay.
OWN_RULES := $(patsubst %,tests/engine/incremental/test_%.py,catch_up full_refresh histories marks watermarks xml_shapes) \
	$(patsubst %,tests/engine/load/test_%.py,commit deletions overwrite writers) \
	tests/engine/paging/test_moving_rows.py tests/engine/destinations/files/test_commit.py \
	tests/engine/destinations/sql/test_safety.py
CORE_TESTS += $(addprefix --ignore ,$(OWN_RULES))

# Every dependency is at its lower bound here. Of the destinations, only the quick ones and PostgreSQL's own tests run.
test-oldest: $(OLDEST_VENV)/.has-oldest
	$(OLDEST_VENV)/bin/python -m pytest --numprocesses $(WORKERS) --dist loadgroup -k '$(CORE_STORES)' $(CASES) $(or $(ARGS),$(CORE_TESTS))

test-snowflake: $(SNOWFLAKE_VENV)/.has-snowflake
	$(SNOWFLAKE_VENV)/bin/python -m pytest -k snowflake $(or $(ARGS),$(SNOWFLAKE_TESTS))

# CONSTRAINTS=FILE installs under other pins, such as those of an Airflow release.
test-wheel: $(SNOWFLAKE_VENV)/.has-snowflake
	UV=$(BIN)/uv $(SNOWFLAKE_VENV)/bin/python -m pytest tests/check_wheel.py $(ARGS)

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-test $(DLT_VENV)/.has-dlt
	$(BIN)/python -m tests.benchmarks.compare --dlt-python $(DLT_VENV)/bin/python $(ARGS)

fuzz: $(VENV)/.has-test
	FUZZ_EXAMPLES=20000 $(BIN)/python -m pytest --numprocesses $(WORKERS) --timeout 0 tests/fuzz $(ARGS)

faults: $(VENV)/.has-test mariadb-driver
	$(BIN)/python -m tests.faults.campaign $(ARGS)

# Pins what pyproject.toml has gained, and keeps the other pins. ARGS=--upgrade moves them all.
constraints: $(BIN)/uv
	$(compile) $(addprefix --extra ,test lint demo mariadb installer) --output-file constraints.txt $(ARGS)
	grep ^apache-airflow== constraints.txt | $(compile) --extra test-snowflake --constraint - --output-file constraints-snowflake.txt $(ARGS)
	$(lower_bounds) | $(compile) --extra test-core --constraint - --output-file constraints-oldest.txt $(ARGS)

mariadb-driver: $(VENV)/.has-test
	@$(MAKE) --silent $(VENV)/.has-mariadb >$(VENV)/mariadb-driver.log 2>&1 || \
		echo "No MariaDB tests: mysqlclient needs a C compiler, pkg-config and libmariadb-dev ($(VENV)/mariadb-driver.log)."

# Debian has only MariaDB. The tests look for MySQL 8 here, or where MYSQLD says.
mysql8: $(MYSQL8)/bin/mysqld

$(MYSQL8)/bin/mysqld: | $(BIN)/uv
	micromamba create --quiet --yes --prefix $(abspath $(MYSQL8)) --override-channels --channel conda-forge 'mysql-server=8.*'

$(BIN)/uv:
	test -x $(BIN)/python || $(PYTHON) -m venv --without-pip $(VENV)
	$(BIN)/python -m ensurepip >/dev/null
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/uv
	$(call install_extra,$*)
	@touch $@

$(OLDEST_VENV)/.has-oldest: pyproject.toml constraints-oldest.txt | $(BIN)/uv
	$(new_venv) $(OLDEST_VENV)
	$(call install,$(OLDEST_VENV),--constraint constraints-oldest.txt --editable '.[test-core]')
	@touch $@

# Debian has no CouchDB. The tests look for it here, or where COUCHDB says.
couchdb: $(VENV)/couchdb/lib/couchdb/bin/couchdb

$(VENV)/couchdb/lib/couchdb/bin/couchdb: | $(BIN)/uv
	micromamba create --quiet --yes --prefix $(abspath $(VENV)/couchdb) --override-channels --channel conda-forge 'couchdb=3.*'

# It has an environment of its own, as the numpy that it brings would change how pyarrow works.
pygeoapi: $(VENV)/pygeoapi/bin/pygeoapi

$(VENV)/pygeoapi/bin/pygeoapi: | $(BIN)/uv
	$(new_venv) $(VENV)/pygeoapi
	$(call install,$(VENV)/pygeoapi,pygeoapi==0.21.0)

# It reads Delta and Iceberg tables back. It brings numpy too.
clickhouse: $(VENV)/clickhouse/.has-clickhouse

$(VENV)/clickhouse/.has-clickhouse: | $(BIN)/uv
	$(new_venv) $(VENV)/clickhouse
	$(call install,$(VENV)/clickhouse,chdb==4.6.0 chdb-core==26.12.0)
	@touch $@

$(SNOWFLAKE_VENV)/.has-snowflake: pyproject.toml constraints-snowflake.txt | $(BIN)/uv
	$(new_venv) $(SNOWFLAKE_VENV)
	$(call install,$(SNOWFLAKE_VENV),--constraint constraints-snowflake.txt --editable '.[test-snowflake]')
	@touch $@

# dlt gets an environment of its own, so that neither side's pins bind the other.
$(DLT_VENV)/.has-dlt: | $(BIN)/uv
	$(new_venv) $(DLT_VENV)
	$(call install,$(DLT_VENV),'$(DLT)' xmltodict python-calamine)
	@touch $@
