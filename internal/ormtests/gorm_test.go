package ormtests

import (
	"context"
	"reflect"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

type customer struct {
	ID     uint
	Name   string
	Photo  []byte
	Rating *float64
	Active bool
	Visits []visit
}

type visit struct {
	ID, CustomerID uint
	Length         time.Duration
}

// GORM's migrator and its untyped results depend on what the driver says about columns.
func TestGORMSeesTheSameDatabaseThroughJoin(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		pool := database.Migrated(t)
		store := sqlstore.New(pool, database.Dialect)
		direct, directErr := openGORM(pool, database.Dialect, false)
		joined, joinedErr := openGORM(sqlstore.Join(store), database.Dialect, false)
		if directErr != nil || joinedErr != nil {
			t.Fatal(directErr, joinedErr)
		}
		for range 2 {
			if err := joined.AutoMigrate(&customer{}, &visit{}); err != nil {
				t.Fatal(err)
			}
		}

		type view struct {
			Typed   []customer
			Untyped []map[string]any
		}
		read := func(db *gorm.DB) (v view) {
			for _, result := range []*gorm.DB{db.Preload("Visits").Find(&v.Typed), db.Table("customers").Find(&v.Untyped)} {
				if result.Error != nil {
					t.Error(result.Error)
				}
			}
			return v
		}
		ann := customer{Name: "Ann", Photo: []byte{0, 255}, Active: true, Visits: []visit{{Length: time.Hour}}}
		var inside view
		err := store.InTx(t.Context(), func(ctx context.Context) error {
			err := joined.WithContext(ctx).Create(&ann).Error
			inside = read(joined.WithContext(ctx))
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		want := read(direct)
		if !reflect.DeepEqual(want.Typed, []customer{ann}) {
			t.Errorf("the pool has %+v, want %+v", want.Typed, ann)
		}
		if outside := read(joined); !reflect.DeepEqual(inside, want) || !reflect.DeepEqual(outside, want) {
			t.Errorf("inside: %+v\noutside: %+v\ndirect: %+v", inside, outside, want)
		}
	})
}
