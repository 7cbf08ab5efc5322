//! `examples/shop`, run as its README says.

use super::*;

pub const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shop");

#[test]
fn the_shop_is_installed_upgraded_and_rolled_back() {
    let repo = Repo::new();
    let path = repo.eu.folder.path().join("kubeconfig");
    let config = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, config.replace("\"eu\"", "\"production-eu\"").replace("\"us\"", "\"production-us\""))
        .unwrap();
    let run = |line: &str| Run::of(repo.command(line).current_dir(SHOP));
    insta::assert_snapshot!(repo.normalized(&run("envs --env production").ok().stdout), @r"
    environment production
      cluster eu, stage 1: context production-eu, server EU
        RELEASE   TAG                       NAMESPACE  NEEDS     INPUT                                        SETTINGS
        operator  acme.production.operator  backups    -         operator                                     maxDeletions=25% rollbackOnFailure=true wait=true
        shop      acme.production.shop      shop       operator  shop/main.jsonnet, settings/production.yaml  region=eu version=1.4 replicas=3 maxDeletions=25% rollbackOnFailure=true wait=true
      cluster us, stage 2: context production-us, server US
        RELEASE   TAG                       NAMESPACE  NEEDS     INPUT                                        SETTINGS
        operator  acme.production.operator  backups    -         operator                                     region=us maxDeletions=25% rollbackOnFailure=true wait=true
        shop      acme.production.shop      shop       operator  shop/main.jsonnet, settings/production.yaml  region=us version=1.4 replicas=3 maxDeletions=25% rollbackOnFailure=true wait=true
    ");
    run("envs").ok().says("the kubeconfig has no context named \"staging\"").never_says("does not exist");
    run("diff --env production").exits(10);

    let eu = |line: &str| run(&format!("{line} --env production --only-cluster eu"));
    eu("update").ok().says("[eu/shop] Job shop/migrate  run").says("[eu/shop] Backup shop/orders  created");
    repo.eu.without_writes(|| eu("update")).ok();
    eu("update --release shop -V version=1.5").ok().says("migrate  run").says("Deployment shop/api  updated");
    eu("rollback --release shop").ok();
    eu("test").ok().says("shop/smoke  run");
    eu("diff").ok();
}
