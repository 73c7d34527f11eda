package service

import (
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
)

func cardOf(r *http.Request) (string, error) {
	err := r.ParseForm()
	return r.PostForm.Get("source"), err
}

var currencyCode = regexp.MustCompile(`^[a-z]{3}$`)

// order reads the form of a new charge.
func order(r *http.Request) (Payment, bool) {
	who, _ := web.CallerOf(r.Context())
	amount, err := strconv.ParseInt(r.PostFormValue("amount"), 10, 32)
	p := Payment{
		ID: "ch_" + rand.Text(), Tenant: who.Tenant, Account: who.Account, Amount: amount,
		Currency: strings.ToLower(r.PostFormValue("currency")), Description: r.PostFormValue("description"), State: Captured, Version: 1,
	}
	if r.PostFormValue("capture") == "false" {
		p.State = Authorized
	}
	// What the database would refuse must be refused before the card is charged.
	storable := len(p.Description) <= 1000 && utf8.ValidString(p.Description) && !strings.Contains(p.Description, "\x00")
	return p, err == nil && amount > 0 && currencyCode.MatchString(p.Currency) && r.PostFormValue("source") != "" && storable
}

func (s *Service) charge(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	p, ok := order(r)
	if !ok {
		refuse(w, http.StatusBadRequest, "A charge needs a positive amount, a currency of three letters and a source. Its description is text of up to 1,000 bytes.")
		return
	}
	p, err := s.pay(ctx, p, redact.NewSecret(r.PostFormValue("source")))
	switch {
	case errors.Is(err, idempotent.ErrOutcomeUnknown):
		// The card may have been charged, so the key is held. The reconciler finds out.
		web.Log(ctx).Error("the processor did not answer", "error", err)
		refuse(w, http.StatusGatewayTimeout, "The outcome is not known yet. Retry later with the same key.")
	case errors.Is(err, ErrDeclined):
		web.KeepResponse(ctx) // A retry must not present the card again.
		refuse(w, http.StatusPaymentRequired, "The card was declined.")
	default:
		answer(w, r, p, err)
	}
}

func (s *Service) show(w http.ResponseWriter, r *http.Request) {
	p, err := s.find(r.Context(), r.PathValue("id"))
	answer(w, r, p, err)
}

func (s *Service) moveTo(state State) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		p, err := s.find(r.Context(), r.PathValue("id"))
		if err == nil {
			p, err = s.move(r.Context(), p, state)
		}
		answer(w, r, p, err)
	}
}

func answer(w http.ResponseWriter, r *http.Request, p Payment, err error) {
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(p) // It fails only if the client has gone.
	case errors.Is(err, sql.ErrNoRows):
		refuse(w, http.StatusNotFound, "There is no such charge.")
	case errors.Is(err, errConflict):
		refuse(w, http.StatusConflict, err.Error())
	default:
		web.Log(r.Context()).Error("the database failed", "error", err)
		refuse(w, sqlstore.HTTPStatus(err), "")
	}
}

func refuse(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(web.Problem{Status: status, Title: http.StatusText(status), Detail: detail}) // As above.
}
