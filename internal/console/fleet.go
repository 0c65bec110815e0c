package console

import "net/http"

var suppliersPage, eventsPage = parsePage("suppliers"), parsePage("events")

func (c *console) suppliers(v *visit) error {
	suppliers, err := c.Operations.Suppliers(v.r.Context(), v.Who)
	if err == nil {
		v.show(http.StatusOK, suppliersPage, suppliers)
	}
	return err
}

func (c *console) pause(v *visit) error {
	supplier, err := c.Operations.Pause(v.r.Context(), v.Who, v.r.PathValue("name"), v.r.PostForm.Get("reason"))
	if err == nil {
		v.redirect(root + "suppliers#supplier-" + supplier.Name)
	}
	return err
}

func (c *console) resume(v *visit) error {
	supplier, err := c.Operations.Resume(v.r.Context(), v.Who, v.r.PathValue("name"))
	if err == nil {
		v.redirect(root + "suppliers#supplier-" + supplier.Name)
	}
	return err
}

func (c *console) refusedEvents(v *visit) error {
	refused, err := c.Operations.RefusedEvents(v.r.Context(), v.Who)
	if err == nil {
		v.show(http.StatusOK, eventsPage, refused)
	}
	return err
}
