package main

import (
	"context"
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"
	"go.uber.org/zap"
	"gorm.io/gorm"
)

// Nothing in this file knows of Belay.

type product struct {
	Name  string `gorm:"primaryKey"`
	Stock int
}

type order struct {
	ID       uint   `json:"id"`
	Product  string `json:"product" binding:"required"`
	Quantity int    `json:"quantity" binding:"gt=0"`
	Phone    string `json:"phone" binding:"required"`
}

var errSoldOut = errors.New("sold out")

type repository struct{ db *gorm.DB }

func (r repository) migrate() error {
	if err := r.db.AutoMigrate(&product{}, &order{}); err != nil {
		return err
	}
	return r.db.Attrs(product{Stock: 1000}).FirstOrCreate(&product{Name: "rope"}).Error
}

func (r repository) placeOrder(ctx context.Context, o *order) error {
	return r.db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		taken := tx.Model(&product{}).Where("name = ? AND stock >= ?", o.Product, o.Quantity).
			Update("stock", gorm.Expr("stock - ?", o.Quantity))
		if taken.Error != nil {
			return taken.Error
		}
		if taken.RowsAffected == 0 {
			return errSoldOut
		}
		return tx.Omit("ID").Create(o).Error
	})
}

func (r repository) orders(ctx context.Context) ([]order, error) {
	var all []order
	err := r.db.WithContext(ctx).Find(&all).Error
	return all, err
}

type shop struct {
	repository
	log *zap.Logger
}

func (s shop) routes(router gin.IRoutes) {
	router.POST("/orders", s.create)
	router.GET("/orders", s.list)
}

func (s shop) create(c *gin.Context) {
	var o order
	if err := c.ShouldBindJSON(&o); err != nil {
		c.JSON(http.StatusBadRequest, gin.H{"error": err.Error()})
		return
	}
	switch err := s.placeOrder(c.Request.Context(), &o); {
	case errors.Is(err, errSoldOut):
		c.JSON(http.StatusConflict, gin.H{"error": err.Error()})
	case err != nil:
		_ = c.AbortWithError(http.StatusInternalServerError, err)
	default:
		s.log.Info("order placed", zap.Uint("id", o.ID), zap.String("phone", o.Phone))
		c.JSON(http.StatusCreated, o)
	}
}

func (s shop) list(c *gin.Context) {
	all, err := s.orders(c.Request.Context())
	if err != nil {
		_ = c.AbortWithError(http.StatusInternalServerError, err)
		return
	}
	c.JSON(http.StatusOK, all)
}
