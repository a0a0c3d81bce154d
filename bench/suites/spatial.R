simulate_height_plots <- function(count, lattice = FALSE) {
  side <- round(sqrt(count))
  scattered <- function() data.frame(x = stats::runif(count), y = stats::runif(count)) * side
  plots <- if (lattice) expand.grid(x = seq_len(side), y = seq_len(side)) else scattered()
  plots$hm <- stats::rnorm(nrow(plots), 11, 3)
  plots$ht <- 3 + plots$hm + sin(plots$x / 3) + cos(plots$y / 4) + stats::rnorm(nrow(plots))
  plots
}

list(
  neighbours = suite(
    "plots",
    c(100, 5000),
    peers = "spdep",
    {
      plots <- simulate_height_plots(n)
      xy <- as.matrix(plots[1:2])
      side <- round(sqrt(n))
      cells <- sf::st_make_grid(sf::st_as_sf(plots, coords = 1:2), n = side)
      west <- plots$x < side / 2
      blocks <- as.character(plots$x %/% 3)
      gal_path <- tempfile(fileext = ".gal")
      table_path <- tempfile(fileext = ".csv")
      utils::write.csv(plots, table_path, row.names = FALSE)
    },
    drop_in(within <- dnearneigh(xy, 0, 2)),
    drop_in(nearest <- knearneigh(xy, 6)),
    drop_in(nb <- knn2nb(nearest)),
    drop_in(cell2nb(side, side, "queen")),
    drop_in(poly2nb(cells)),
    drop_in(tri2nb(xy)),
    drop_in(graph <- gabrielneigh(xy)),
    drop_in(graph2nb(graph, sym = TRUE)),
    drop_in(card(nb)),
    drop_in(distances <- nbdists(nb, xy)),
    drop_in(lags <- nblag(nb, 3)),
    drop_in(nblag_cumul(lags)),
    drop_in(with_self <- include.self(nb)),
    drop_in(remove.self(with_self)),
    drop_in(make.sym.nb(nb)),
    drop_in(is.symmetric.nb(nb, force = TRUE)),
    drop_in(n.comp.nb(within)),
    drop_in(subset(nb, west)),
    drop_in(union.nb(nb, within)),
    drop_in(intersect.nb(nb, within)),
    drop_in(setdiff.nb(nb, within)),
    drop_in(diffnb(nb, within)),
    drop_in(droplinks(within, 1:5)),
    drop_in(addlinks1(within, 1, 2:5)),
    drop_in(aggregate(nb, blocks)),
    drop_in(sym.attr.nb(nb)),
    drop_in(write.nb.gal(nb, gal_path)),
    drop_in(read.gal(gal_path)),
    drop_in(read.geoda(table_path)),
    # spdep prints what it noted when the list was made. standwise examines the links, which may have been edited.
    job(print(nb)),
    drop_in(print(summary(nb))),
    drop_in(plot(nb, xy)),
    drop_in(w <- nb2listw(nb)),
    drop_in(nb2listw(nb, distances)),
    drop_in(subset(w, west, zero.policy = TRUE)),
    drop_in(print(w)),
    drop_in(print(summary(w))),
    drop_in(plot(w, xy)),
    drop_in(lag.listw(w, plots$ht)),
    drop_in(Szero(w)),
    drop_in(spweights.constants(w)),
    drop_in(listw2U(w)),
    drop_in(link_table <- listw2sn(w)),
    drop_in(sn2listw(link_table, style = "W")),
    job(spatial_weights(xy, "gaussian", range = 3))
  ),
  tests = suite(
    "plots",
    c(100, 5000),
    peers = "spdep",
    {
      plots <- simulate_height_plots(n)
      ht <- plots$ht
      height_class <- cut(ht, 3)
      nb <- knn2nb(knearneigh(plots[1:2], 6), sym = TRUE)
      w <- nb2listw(nb)
      ols <- stats::lm(ht ~ hm, plots)
    },
    drop_in(moran.test(ht, w)),
    drop_in(geary.test(ht, w)),
    drop_in(permuted <- moran.mc(ht, w, 499)),
    drop_in(plot(permuted)),
    drop_in(local <- localmoran(ht, w)),
    drop_in(print(local)),
    drop_in(local_g <- localG(ht, w)),
    drop_in(print(local_g)),
    drop_in(localmoran_perm(ht, w, 199)),
    drop_in(localG_perm(ht, w, 199)),
    drop_in(p.adjustSP(local[, 5], nb, "bonferroni")),
    drop_in(geary.mc(ht, w, 99)),
    drop_in(join_tests <- joincount.test(height_class, w)),
    drop_in(print(join_tests)),
    drop_in(joincount.mc(height_class, w, 99)),
    drop_in(joincount.multi(height_class, w)),
    drop_in(moran.plot(ht, w)),
    drop_in(lm.morantest(ols, w)),
    drop_in(scores <- lm.RStests(ols, w, test = "all")),
    drop_in(print(scores)),
    drop_in(print(summary(scores))),
    drop_in(steps <- sp.correlogram(nb, ht, 3, "I")),
    drop_in(print(steps)),
    drop_in(plot(steps))
  ),
  # These hold, or pass over, every pair of plots.
  pairs = suite(
    "plots",
    c(100, 300),
    peers = c("spdep", "spatialreg"),
    {
      plots <- simulate_height_plots(n)
      xy <- as.matrix(plots[1:2])
      nb <- knn2nb(knearneigh(xy, 6), sym = TRUE)
      w <- nb2listw(nb)
    },
    drop_in(relativeneigh(xy)),
    drop_in(full <- nb2mat(nb), 2),
    drop_in(listw2mat(w), 2),
    drop_in(mat2listw(full, style = "W"), 2),
    drop_in(eigenw(w), 3),
    drop_in(subgraph_eigenw(nb), 3),
    drop_in(griffith_sone(n, 10)),
    drop_in(complement.nb(nb), 2),
    drop_in(invIrW(w, 0.5), 2.5),
    drop_in(invIrM(nb, 0.5), 2.5),
    job(classes <- correlog(xy, plots$ht), power = 2),
    job(print(classes)),
    job(plot(classes)),
    job(spatial_weights(xy, "spherical", values = plots$ht), power = 2),
    job(spatial_weights(xy, "local", values = plots$ht), power = 2)
  ),
  compare = suite(
    "plots",
    c(49, 100),
    plots <- simulate_height_plots(n, lattice = TRUE),
    job(comparison <- compare_sar(ht ~ hm, plots, c("x", "y")), power = 3),
    job(print(comparison)),
    job(print(summary(comparison))),
    job(predict(comparison)),
    job(print(plot(comparison)))
  ),
  # The peer is given its fastest method, which standwise accepts and does not need.
  models = suite(
    "plots",
    c(100, 1e4),
    peers = "spatialreg",
    {
      plots <- simulate_height_plots(n, lattice = TRUE)
      grid <- nb2listw(dnearneigh(plots[1:2], 0, 1.1))
      nearest <- nb2listw(knn2nb(knearneigh(simulate_height_plots(nrow(plots))[1:2], 6)))
      methods <- if (n < 500) c("eigen", "eigen") else c("Matrix", "LU")
    },
    drop_in(error <- errorsarlm(ht ~ hm, plots, grid, method = methods[1]), 1.5),
    drop_in(lag <- lagsarlm(ht ~ hm, plots, grid, method = methods[1]), 1.5),
    drop_in(durbin <- lagsarlm(ht ~ hm, plots, grid, Durbin = TRUE, method = methods[1]), 1.5),
    drop_in(lagsarlm(ht ~ hm, plots, nearest, method = methods[2]), 1.5),
    drop_in(print(error)),
    drop_in(print(report <- summary(error))),
    drop_in(list(coef(error), coef(report), vcov(error), logLik(error), deviance(error))),
    drop_in(list(residuals(error), fitted(error))),
    job(nobs(error)),
    drop_in(print(anova(lag, durbin))),
    drop_in(list(LR.Sarlm(durbin, lag), LR1.Sarlm(error), Wald1.Sarlm(error))),
    drop_in(Hausman.test(error)),
    drop_in(fits <- predict(error)),
    drop_in(as.data.frame(fits)),
    drop_in(print(fits)),
    job(predict(lag, plots, grid), power = 1.5),
    job(effects <- impacts(lag), impacts(lag, tr = trW(as(grid, "CsparseMatrix"), type = "MC"))),
    job(print(effects)),
    job(print(summary(effects)))
  ),
  other_models = suite(
    "plots",
    c(100, 2500),
    peers = c("spdep", "spatialreg"),
    {
      plots <- simulate_height_plots(n, lattice = TRUE)
      nb <- structure(dnearneigh(plots[1:2], 0, 1.1), region.id = rownames(plots))
      grid <- nb2listw(nb)
      binary <- nb2listw(nb, style = "B")
      method <- if (n < 500) "eigen" else "Matrix"
      env <- list2env(list(
        listw = grid,
        n = length(nb),
        can.sim = TRUE,
        similar = FALSE,
        family = "SAR"
      ))
      is_new <- seq_len(nrow(plots)) %% 23 == 0
      measured <- nb2listw(subset(nb, !is_new))
    },
    drop_in(combined <- sacsarlm(ht ~ hm, plots, grid, method = method), 1.5),
    drop_in(bptest.Sarlm(combined)),
    drop_in(car <- spautolm(ht ~ hm, plots, binary, family = "CAR", method = method), 1.5),
    drop_in(print(car)),
    drop_in(print(report <- summary(car))),
    drop_in(list(coef(car), logLik(car), deviance(car), residuals(car), fitted(car))),
    job(list(vcov(car), nobs(car), coef(report))),
    drop_in(moments <- GMerrorsar(ht ~ hm, plots, grid)),
    drop_in(GMargminImage(moments)),
    drop_in(Hausman.test(GMerrorsar(ht ~ hm, plots, grid, returnHcov = TRUE)), 1.5),
    drop_in(two_stage <- stsls(ht ~ hm, plots, grid)),
    drop_in(slx <- lmSLX(ht ~ hm, plots, grid)),
    drop_in(print(slx)),
    drop_in(summary(slx)),
    drop_in(impacts(slx)),
    drop_in(predict(slx, plots, grid)),
    drop_in(create_WX(cbind(hm = plots$hm), grid, prefix = "lag")),
    drop_in(can.be.simmed(grid)),
    job(list(eigen_setup(env), eigen_pre_setup(env), spam_setup(env), cheb_setup(env))),
    job(list(mcdet_setup(env), LU_setup(env), LU_prepermutate_setup(env))),
    drop_in(Matrix_setup(env, Imult = 2)),
    drop_in(do_ldet(0.5, env), 1.5),
    drop_in(similar.listw(grid)),
    untimed(loadNamespace("Matrix")),
    drop_in(sparse <- as(grid, "CsparseMatrix")),
    drop_in(traces <- trW(sparse, m = 20)),
    drop_in(impacts(two_stage, tr = traces)),
    drop_in(effects <- impacts(combined, tr = traces, R = 200)),
    drop_in(coda::HPDinterval(effects)),
    drop_in(lag <- lagsarlm(ht ~ hm, plots[!is_new, ], measured, method = method), 1.5),
    drop_in(predict(lag, plots[is_new, ], grid, pred.type = "BP"), 1.5)
  )
)
