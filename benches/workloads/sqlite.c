// Fills a small shop's database, then joins, groups, sorts and updates it.
#include "sqlite3.h"
#include <stdio.h>

static int print_row(void *unused, int count, char **values, char **names) {
  for (int i = 0; i < count; i++) printf("%s%c", values[i] ? values[i] : "null", i + 1 < count ? ' ' : '\n');
  return 0;
}

static const char script[] =
    "create table item(id integer primary key, name text, price real);"
    "create table sale(item integer, day integer, count integer, note text);"
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000)"
    "  insert into item select i, printf('item %x', i * 2654435761 % 1000003), i % 97 + 0.25 from n;"
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 200000)"
    "  insert into sale select i * 7919 % 5000 + 1, i * 31 % 365, i % 9, hex(i * i) from n;"
    "create index sale_item on sale(item, day);"
    "select name, sum(count * price) as total from item join sale on id = item group by id order by total desc, id limit 3;"
    "select count(distinct note), max(length(note)) from sale where note like '%3435%';"
    "select sum(running) from (select sum(count) over (partition by day order by item, note) as running from sale);"
    "update sale set count = count + 1 where item in (select id from item where name glob '*a*');"
    "delete from sale where day % 3 = 0;"
    "select count(*), total(count) from sale;";

int main(void) {
  sqlite3 *database;
  return sqlite3_open(":memory:", &database) || sqlite3_exec(database, script, print_row, 0, 0) || sqlite3_close(database);
}
