package librarytests

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/url"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/tracelog"
	gormmysql "gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/belay/belay/internal/testenv"
)

type user struct {
	ID       int
	Name     string
	Password string
	APIToken string `gorm:"size:190;uniqueIndex"`
}

func TestGORM(t *testing.T) {
	for name, dialector := range map[string]func(*testing.T) gorm.Dialector{
		"postgres": func(t *testing.T) gorm.Dialector {
			return postgres.New(postgres.Config{Conn: testenv.Postgres(t).Open(t)})
		},
		"mysql": func(t *testing.T) gorm.Dialector {
			return gormmysql.New(gormmysql.Config{Conn: testenv.MySQL(t).Open(t)})
		},
		"sqlite": func(t *testing.T) gorm.Dialector { return sqlite.New(sqlite.Config{Conn: testenv.SQLite(t).Open(t)}) },
	} {
		t.Run(name, func(t *testing.T) {
			db := must(gorm.Open(dialector(t), &gorm.Config{Logger: logger.Discard}))
			if err := db.AutoMigrate(&user{}); err != nil {
				t.Fatal(err)
			}
			for i, secret := range secrets {
				var logged records
				config := logger.Config{LogLevel: logger.Info, Colorful: i%2 == 0}
				db := db.Session(&gorm.Session{Logger: logger.New(log.New(&logged, "\r\n", log.LstdFlags), config)})
				db.Create(&user{Name: harmless, Password: secret, APIToken: secret})
				if db.Create(&user{Name: harmless, Password: secret, APIToken: secret}).Error == nil {
					t.Fatal("a repeated sign-up is accepted")
				}
				db.Create([]user{{Name: harmless, Password: secret, APIToken: "a" + secret}, {Name: "o'" + harmless, APIToken: "b" + secret}})
				db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&user{ID: 1, Name: harmless, Password: secret, APIToken: "c" + secret})
				db.Model(&user{ID: 1}).Updates(user{Name: harmless, Password: secret})
				db.Where(&user{Name: harmless, APIToken: secret}).First(&user{})
				db.Where("api_token IN ? AND name = ?", []string{secret, "x" + secret}, harmless).Find(&[]user{})
				db.Where("password LIKE ? OR name = ?", secret+"%", harmless).Find(&[]user{})
				db.Not(map[string]any{"api_token": secret}).Find(&[]user{})
				db.Exec("INSERT INTO missing (\n\tname,\n\tpassword\n)\nVALUES (?, ?),\n\t(?, ?)", harmless, secret, harmless, secret)
				masksEach(t, logged)
			}
		})
	}
}

func TestPgxTraceAndErrors(t *testing.T) {
	var logged records
	config := must(pgx.ParseConfig(testenv.Postgres(t).DSN))
	config.Tracer = &tracelog.TraceLog{
		LogLevel: tracelog.LogLevelInfo,
		Logger: tracelog.LoggerFunc(func(ctx context.Context, _ tracelog.LogLevel, msg string, data map[string]any) {
			fields := []any{"sql", data["sql"], "args", data["args"], "err", data["err"]}
			slog.New(slog.NewJSONHandler(&logged, nil)).InfoContext(ctx, msg, fields...)
			slog.New(slog.NewTextHandler(&logged, nil)).InfoContext(ctx, msg, fields...)
			log.New(&logged, "", log.LstdFlags).Println(msg, data)
		}),
	}
	conn := must(pgx.ConnectConfig(t.Context(), config))
	defer conn.Close(t.Context())
	must(conn.Exec(t.Context(), "CREATE TABLE users (tenant int, api_token text, UNIQUE (tenant, api_token))"))
	for _, secret := range secrets {
		const insert = "INSERT INTO users (tenant, api_token) VALUES ($1, $2)"
		must(conn.Exec(t.Context(), insert, 7, secret))
		must(conn.Exec(t.Context(), "SELECT 1 FROM users WHERE api_token = $1 AND tenant = $2", secret, 7))
		_, err := conn.Exec(t.Context(), insert, 7, secret)
		duplicate, ok := errors.AsType[*pgconn.PgError](err)
		if !ok {
			t.Fatal(err)
		}
		masks(t, duplicate.Detail)
		masks(t, fmt.Sprintf("%#v", duplicate))
		masks(t, string(must(json.Marshal(duplicate))))
	}
	masksEach(t, logged)
}

func TestMySQLDriver(t *testing.T) {
	db := testenv.MySQL(t).Open(t)
	must(db.ExecContext(t.Context(), "CREATE TABLE users (tenant int, api_token varchar(190), pin int, UNIQUE KEY uq_tenant_api_token (tenant, api_token))"))
	for _, secret := range secrets {
		const insert = "INSERT INTO users (tenant, api_token) VALUES (7, ?)"
		must(db.ExecContext(t.Context(), insert, secret))
		_, duplicate := db.ExecContext(t.Context(), insert, secret)
		_, wrongType := db.ExecContext(t.Context(), "INSERT INTO users (pin) VALUES (?)", secret)
		config := mysql.NewConfig()
		config.User, config.Passwd, config.Net, config.Addr, config.DBName = harmless, secret, "tcp", "db:3306", "shop"
		masksEach(t, []string{fmt.Sprint(duplicate), fmt.Sprint(wrongType), fmt.Sprintf("%#v", config), string(must(json.Marshal(duplicate.Error())))})
		if strings.Count(secret, " ") < 4 {
			masks(t, "open "+config.FormatDSN())
		}
	}
}

func TestAddressesThatFailToParse(t *testing.T) {
	var printed []string
	for _, secret := range secrets {
		address := "postgres://app:" + secret + "@db.example:5432/" + harmless
		_, urlErr := url.Parse(address)
		_, pgxErr := pgx.ParseConfig(address)
		_, settingErr := pgx.ParseConfig(address + "?sslmode=nope")
		printed = append(printed, fmt.Sprint(urlErr), fmt.Sprint(pgxErr), fmt.Sprint(settingErr))
	}
	masksEach(t, printed)
}
